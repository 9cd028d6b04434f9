import type { WatchOptions } from 'coppice/cache';
import type { Kind, KubeObject, ObjectName } from 'coppice/kube';
import type { Observation } from './observation.ts';

/** The second argument of `run`. */
export interface ProbeContext {
  /** The object that is observed. */
  readonly key: ObjectName;
  /** How long the probe has in all. */
  readonly timeoutMs: number;
  /** Aborts on a time-out, and when the observer is replaced or stopped. */
  readonly signal: AbortSignal;
}

export interface ObserversOptions<T extends KubeObject, Probe, State> {
  /**
   * Names the queue and the shared state. It must be unique among the operators in one namespace,
   * so start it with the operator's own name: `search-operator.clusters`.
   */
  name: string;
  /** The kind whose objects are observed. An observer stops when its object goes. */
  kind: Kind<T>;
  /** The controller's `watch`, if it has one, so that the two share their watches. */
  watch?: WatchOptions<T>;
  /**
   * Makes one probe, on whichever replica is free, and returns the target's state as JSON data.
   * Throw if the target has failed. Return `undefined` if this replica cannot tell just now: that
   * is neither a success nor a failure, and the probe is retried soon.
   */
  run: (probe: Probe, context: ProbeContext) => Promise<State | undefined>;
  /** Returns true if this change needs no reconcile. By default it compares the values deeply. */
  same?: (previous: Observation<State>, current: Observation<State>) => boolean;
  /** Probes in flight on each replica: 64 by default. */
  concurrency?: number;
}
