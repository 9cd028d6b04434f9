import type { Cache, WatchOptions } from 'coppice/cache';
import type { ConditionUpdate, Kind, KindRef, KubeClient, KubeObject } from 'coppice/kube';
import type { Predicate, Source } from 'coppice/sources';
import type { Logger } from 'coppice/telemetry';
import type { QueueOptions } from 'coppice/workqueue';
import type { EventDetails } from '../operator/events.ts';

/** A failure that no retry will mend. The object is reconciled again when it next changes. */
export class TerminalError extends Error {
  override readonly name = 'TerminalError';
}

type StatusOf<T> = T extends { status?: infer Status }
  ? unknown extends Status
    ? Record<string, unknown>
    : Partial<NonNullable<Status>>
  : Record<string, unknown>;

/** What one reconcile works with. None of it is to be kept for later. */
export interface ReconcileContext<T extends KubeObject = KubeObject> {
  /**
   * Reads watched kinds from the cache, never older than the change behind this reconcile or than
   * this object's own writes, and other kinds from the server. What it gives is yours to change. It
   * starts no write once the reconcile is aborted. `client.with({})` always reads from the server.
   */
  readonly client: KubeClient;
  readonly cache: Cache;
  /** Its lines carry the controller, key, tenant and reconcile id. */
  readonly log: Logger;
  /** Aborts on a time-out, when the object leaves the scope, or when the key may pass to another replica. */
  readonly signal: AbortSignal;
  /** `namespace/name`. */
  readonly key: string;
  readonly tenant: string;
  /**
   * Reconciles this object when one of `kind` that it owns changes. The watch is on every replica,
   * in this namespace only, and lasts until a reconcile succeeds without asking for it, so ask each
   * time. Resolves once the kind is listed; rejects if it is missing or forbidden there.
   */
  readonly watchOwned: (kind: KindRef<KubeObject>) => Promise<void>;
  /** Sets top-level fields of status; `undefined` removes one. They are written, if they differ, when the reconcile returns or throws. */
  readonly setStatus: (fields: StatusOf<T>) => void;
  /** Like `setStatus`, for one condition. It is stamped with the generation being reconciled. */
  readonly setCondition: (condition: ConditionUpdate) => void;
  /** Records an Event on the object, in the background. Repeats are counted on one Event. */
  readonly event: (event: EventDetails) => void;
}

export interface ReconcileResult {
  /** Reconciles the object again after this long, unless a change comes first. */
  requeueAfterMs?: number;
}

type Returned = Promise<ReconcileResult | undefined> | ReconcileResult | undefined;

/** Makes the world match `object`. If it throws, it is retried with backoff. */
export type Reconciler<T extends KubeObject> =
  | ((object: T, context: ReconcileContext<T>) => Returned)
  | ((object: T, context: ReconcileContext<T>) => Promise<void> | void);

export interface ControllerOptions<T extends KubeObject> {
  /** Names the queue, metrics and logs: the kind in lower case by default. */
  name?: string;
  /** Which of the kind's own events count: all by default. The start of a deletion always does. */
  when?: Predicate<T>;
  /** Selectors, transform and resync for the kind itself. */
  watch?: WatchOptions<T>;
  /** Kinds that it makes. A change to such an object reconciles its owner. */
  owns?: readonly (Kind<KubeObject> | OwnedKind)[];
  /** Other causes for a reconcile: `watches(...)`, a channel, observers. */
  sources?: readonly Source[];
  /** Reconciles at once on each replica: 8 by default. */
  concurrency?: number;
  /** A reconcile is aborted, and retried, after this long: 2 minutes by default. */
  timeoutMs?: number;
  backoff?: QueueOptions['backoff'];
  /**
   * Clean-up. The finalizer is added before the first reconcile. Once the object is being deleted,
   * `finalize` is called in place of `reconcile`, until it returns without asking for a requeue.
   */
  finalizer?: { name: string; finalize: Reconciler<T> };
  /** Never called for an object that is absent, or fails its kind's schema. */
  reconcile: Reconciler<T>;
}

export interface OwnedKind extends Omit<WatchOptions<KubeObject>, 'transform'> {
  kind: KindRef<KubeObject>;
  when?: Predicate;
}
