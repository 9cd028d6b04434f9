interface Change<T> {
  /** The object as it now is; for `delete` and `evict`, as it last was. It is frozen. */
  readonly object: T;
  /** Whether the object was already there when the handler began to follow its namespace. */
  readonly initial: boolean;
  /** The resource version that a read must have reached to reflect this event. */
  readonly version: string;
}

/**
 * What a handler is told. An object re-created under its name is a `delete` and then an `add`.
 * `evict` means that the object left the scope and, for all we know, still exists.
 */
export type CacheEvent<T> =
  | (Change<T> & { readonly type: 'add' | 'evict' })
  | (Change<T> & {
      readonly type: 'update';
      /** On a resync, this is `object` itself. */
      readonly old: T;
    })
  | (Change<T> & {
      readonly type: 'delete';
      /** Whether the deletion was missed, and found by a later list. */
      readonly inferred: boolean;
    });

/** Handles events in order. If it returns a promise, its next event waits for that. */
export type EventHandler<T> = (event: CacheEvent<T>) => unknown;
