import { isDeepStrictEqual } from 'node:util';

/** What is known of a target. With neither field, too few probes have been made to tell. */
export interface Observation<State> {
  /** The last probe's result, or `undefined` while the state is unknown. */
  readonly value?: State;
  /** The error with which the target reached its failure threshold, until it recovers. */
  readonly failure?: string;
}

/** An observation, and how many probes in a row have spoken against it. */
export interface Tally<State> {
  readonly observation: Observation<State>;
  readonly failures: number;
  readonly successes: number;
}

export interface Thresholds {
  readonly failureThreshold: number;
  readonly successThreshold: number;
}

export type Outcome<State> = { readonly value: State } | { readonly failure: string };

export const emptyTally: Tally<never> = { observation: {}, failures: 0, successes: 0 };

/** Counts one probe. Gives `tally` itself if nothing changes, as it does for any steady target. */
export function count<State>(
  tally: Tally<State>,
  outcome: Outcome<State>,
  { failureThreshold, successThreshold }: Thresholds,
): Tally<State> {
  const { observation } = tally;
  const next = { ...emptyTally, observation };
  if ('failure' in outcome) {
    if (observation.failure === undefined) {
      if (tally.failures + 1 >= failureThreshold) next.observation = outcome;
      else next.failures = tally.failures + 1;
    }
  } else if (observation.value !== undefined || tally.successes + 1 >= successThreshold) {
    next.observation = outcome;
  } else {
    next.successes = tally.successes + 1;
  }
  return isDeepStrictEqual(next, tally) ? tally : next;
}
