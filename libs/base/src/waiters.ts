import { systemClock, type Clock } from './clock.ts';

/** What ends a wait early. With neither, it lasts as long as it takes. */
export interface WaitLimits {
  signal?: AbortSignal;
  timeoutMs?: number;
}

/** Any number of callers, each waiting for a condition of its own to become true. */
export class Waiters {
  readonly #clock: Clock;
  readonly #checks = new Set<() => void>();

  constructor(clock: Clock = systemClock) {
    this.#clock = clock;
  }

  get size(): number {
    return this.#checks.size;
  }

  /** Tests every waiter's condition again. Call it after each change that one may depend on. */
  recheck(): void {
    for (const check of this.#checks) check();
  }

  /**
   * Resolves with true once `condition` has been true, or with false at the time-out. Rejects with
   * the signal's reason if that aborts. `condition` must not throw.
   */
  async until(condition: () => boolean, { signal, timeoutMs }: WaitLimits = {}): Promise<boolean> {
    signal?.throwIfAborted();
    if (condition()) return true;
    const isMet = await new Promise<boolean>((resolve) => {
      const finish = (result: boolean) => {
        this.#checks.delete(check);
        signal?.removeEventListener('abort', giveUp);
        cancel?.();
        resolve(result);
      };
      const check = () => {
        if (condition()) finish(true);
      };
      const giveUp = () => finish(false);
      const cancel = timeoutMs === undefined ? undefined : this.#clock.after(timeoutMs, giveUp);
      this.#checks.add(check);
      signal?.addEventListener('abort', giveUp);
    });
    signal?.throwIfAborted();
    return isMet;
  }
}
