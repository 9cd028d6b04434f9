import type { KindRef, KubeObject, ObjectName, Unstructured, Writable } from 'coppice/kube';

export interface ChildOptions {
  /** Creates the object if it is absent, and never changes it, as for a generated password. */
  createOnly?: boolean;
  /** The object is never pruned, and outlives its owner. A later owner of the same name takes it back. */
  retain?: boolean;
  /** Whether to take over an object of that name that has no controller. Another's is never taken. */
  adopt?: boolean | ((existing: KubeObject) => boolean);
  /** Called if this call created the object. */
  onCreate?: () => void;
}

/** The part of a reconcile's context for the objects that it makes, reads and waits for. */
export interface DependentsContext {
  /**
   * Applies an object as this one's child, in this namespace, and resolves with it as stored. Any
   * change to it reconciles this object. Nothing is sent if the apply would change nothing. A child
   * that a later run leaves out is deleted, unless that run waits, throws, is aborted or had a
   * `child` fail. Rejects with `OwnershipError` if the name is somebody else's.
   */
  readonly child: <T extends KubeObject>(
    manifest: Writable<T>,
    options?: ChildOptions,
  ) => Promise<T>;
  /**
   * Reads an object, by default in this namespace, and reconciles this one when that changes, comes
   * or goes. If it is absent the run waits, as by `wait`, unless it is `optional`. Rejects if the
   * kind is missing or forbidden, or the namespace is out of scope.
   */
  readonly track: {
    <T extends KubeObject = Unstructured>(kind: KindRef<T>, name: ObjectName): Promise<T>;
    <T extends KubeObject = Unstructured>(
      kind: KindRef<T>,
      name: ObjectName,
      options: { optional?: boolean },
    ): Promise<T | undefined>;
  };
  /**
   * Resolves if the object is ready: a workload that has rolled out, a Job that has completed, or
   * anything whose `Ready` condition is true. Otherwise the run waits until the object changes.
   */
  readonly ready: (object: KubeObject) => Promise<void>;
  /**
   * Ends the run with the condition `Ready=False` and this message. That is no failure, and prunes
   * nothing. It works by throwing, so let what it throws pass.
   */
  readonly wait: (message: string, options?: { requeueAfterMs?: number }) => never;
  /**
   * Reconciles this object when one of `kind` that it owns changes, for objects that you write
   * yourself. The watch is on every replica, in this namespace only, and lasts until a reconcile
   * succeeds without asking for it. Resolves once the kind is listed; rejects if it is missing or
   * forbidden there.
   */
  readonly watchOwned: (kind: KindRef<KubeObject>) => Promise<void>;
}

/** What a run throws in order to wait. */
export class Waiting extends Error {
  override readonly name = 'Waiting';
  /** For the condition: `Waiting`, or `WaitingFor` and a kind. */
  readonly reason: string;
  readonly requeueAfterMs: number | undefined;

  /** Whether a condition's reason has the form that a wait gives it. */
  static isReason(reason: unknown): boolean {
    return typeof reason === 'string' && /^Waiting(For|$)/.test(reason);
  }

  constructor(message: string, options: { kind?: string; requeueAfterMs?: number } = {}) {
    super(message);
    this.reason = options.kind ? `WaitingFor${options.kind.replaceAll('-', '')}` : 'Waiting';
    this.requeueAfterMs = options.requeueAfterMs;
  }
}
