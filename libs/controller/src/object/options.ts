import type { WatchOptions } from 'coppice/cache';
import type {
  ConditionUpdate,
  EventDetails,
  Kind,
  KindRef,
  KubeObject,
  Unstructured,
} from 'coppice/kube';
import type { Predicate } from 'coppice/sources';
import type { DependentsContext } from '../dependents/context.ts';
import type { CommonControllerOptions, KeyedContext, ReconcileFunction } from '../keyed/options.ts';

type StatusOf<T> = T extends { status?: infer Status }
  ? unknown extends Status
    ? Record<string, unknown>
    : Partial<NonNullable<Status>>
  : Record<string, unknown>;

/** What one reconcile of an object works with. None of it is to be kept for later. */
export interface ReconcileContext<T extends KubeObject = KubeObject>
  extends KeyedContext, DependentsContext {
  /** Sets top-level fields of status; `undefined` removes one. They are written, if they differ, when the reconcile returns or throws. */
  readonly setStatus: (fields: StatusOf<T>) => void;
  /** Like `setStatus`, for one condition. It is stamped with the generation being reconciled. */
  readonly setCondition: (condition: ConditionUpdate) => void;
  /** Records an Event on the object, in the background. Repeats are counted on one Event. */
  readonly event: (event: EventDetails) => void;
}

/** Makes the world match the object. If it throws, it is retried with backoff. */
export type Reconciler<T extends KubeObject> = ReconcileFunction<T, ReconcileContext<T>>;

export interface FinalizerOptions<T extends KubeObject> {
  /** Added to each object before its first reconcile. */
  name: string;
  /** Called in place of `reconcile` during deletion, until it returns without asking for a requeue. */
  finalize: Reconciler<T>;
  /**
   * Like `finalize`, for an object that fails its schema, which it gets unparsed and frozen. Without
   * it, such a deletion waits, and the object's condition and an Event say how to finish it.
   */
  finalizeInvalid?: ReconcileFunction<Unstructured, ReconcileContext<T>>;
}

export interface ControllerOptions<T extends KubeObject> extends CommonControllerOptions {
  /** Names the queue, metrics and logs: the kind in lower case by default. */
  name?: string;
  /** Which of the kind's own events count: all by default. The start of a deletion always does. */
  when?: Predicate<T>;
  /** Selectors, transform and resync for the kind itself. */
  watch?: WatchOptions<T>;
  /** Kinds that it makes, watched across the scope. A change to such an object reconciles its owner. */
  owns?: readonly (Kind<KubeObject> | OwnedKind)[];
  /** Clean-up that must happen before an object is gone. */
  finalizer?: FinalizerOptions<T>;
  /**
   * Never called for an object that is absent, fails its kind's schema, or is being deleted. The one
   * exception is a deletion that waits for a finalizer which your own code wrote.
   */
  reconcile: Reconciler<T>;
}

/** An entry of `owns`, with options for its watch. */
export interface OwnedKind extends Omit<WatchOptions<KubeObject>, 'transform'> {
  kind: KindRef<KubeObject>;
  when?: Predicate;
}
