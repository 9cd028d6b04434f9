import { isDeepStrictEqual } from 'node:util';

/** What is known of a target. With neither field, too few probes have been made to tell. */
export interface Observation<State> {
  /** The last probe's result, or `undefined` while the state is unknown. */
  readonly value?: State;
  /** The error with which the target reached its failure threshold, until it recovers. */
  readonly failure?: string;
}

/** An observation, with the consecutive failures or successes that count towards changing it. */
export interface CountedObservation<State> {
  readonly observation: Observation<State>;
  readonly failures: number;
  readonly successes: number;
}

export interface Thresholds {
  readonly failureThreshold: number;
  readonly successThreshold: number;
}

export type ProbeOutcome<State> = { readonly value: State } | { readonly failure: string };

export const nothingObserved: CountedObservation<never> = {
  observation: {},
  failures: 0,
  successes: 0,
};

/**
 * Applies one probe's outcome. Returns `counted` itself if nothing changes, as for a steady target.
 */
export function countProbe<State>(
  counted: CountedObservation<State>,
  outcome: ProbeOutcome<State>,
  { failureThreshold, successThreshold }: Thresholds,
): CountedObservation<State> {
  const { observation } = counted;
  const next = { ...nothingObserved, observation };
  if ('failure' in outcome) {
    if (observation.failure === undefined) {
      if (counted.failures + 1 >= failureThreshold) next.observation = outcome;
      else next.failures = counted.failures + 1;
    }
  } else if (observation.value !== undefined || counted.successes + 1 >= successThreshold) {
    next.observation = outcome;
  } else {
    next.successes = counted.successes + 1;
  }
  return isDeepStrictEqual(next, counted) ? counted : next;
}
