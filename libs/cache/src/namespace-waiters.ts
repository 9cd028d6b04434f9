import { Waiters, type Clock, type WaitLimits } from '#base';

/** Waiters grouped by namespace, so that an event costs nothing to those that wait on another. */
export class NamespaceWaiters {
  readonly #clock: Clock;
  /** Those that wait on every namespace, or on a cluster-scoped kind, are under `undefined`. */
  readonly #groups = new Map<string | undefined, Waiters>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Tests the conditions that `namespace` bears on, or with none named, all of them. */
  recheck(namespace?: string): void {
    if (namespace === undefined) {
      for (const waiters of this.#groups.values()) waiters.recheck();
    } else {
      this.#groups.get(namespace)?.recheck();
      this.#groups.get(undefined)?.recheck();
    }
  }

  /** Like `Waiters.until`, for a condition that depends on `namespace` alone. */
  async until(
    namespace: string | undefined,
    condition: () => boolean,
    limits: WaitLimits,
  ): Promise<boolean> {
    const waiters = this.#groups.get(namespace) ?? new Waiters(this.#clock);
    this.#groups.set(namespace, waiters);
    try {
      return await waiters.until(condition, limits);
    } finally {
      if (this.#groups.get(namespace)?.size === 0) this.#groups.delete(namespace);
    }
  }
}
