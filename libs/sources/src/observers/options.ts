import type { WatchOptions } from 'coppice/cache';
import type { Kind, KubeObject, ObjectName } from 'coppice/kube';
import type { Observation } from './observation.ts';

/** What one probe is given besides its description. */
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
   * Names the queue and the shared state, for every operator on one Redis. Start it with the
   * operator's own name: `search-operator.clusters`.
   */
  name: string;
  /** The kind whose objects are observed. An observer stops when its object goes. */
  kind: Kind<T>;
  /** The controller's `watch`, if it has one, so that the two share their watches. */
  watch?: WatchOptions<T>;
  /**
   * Makes one probe, on whichever replica is free, and gives the state as JSON data. It throws if
   * the target has failed. It gives `undefined` if this replica cannot tell just now: that counts
   * neither way, and the probe is soon offered again.
   */
  run: (probe: Probe, context: ProbeContext) => Promise<State | undefined>;
  /** Whether going from one to the other needs no reconcile. By default: if the values are equal. */
  same?: (previous: Observation<State>, current: Observation<State>) => boolean;
  /** Probes in flight on each replica: 64 by default. */
  concurrency?: number;
}
