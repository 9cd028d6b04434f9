import { setMaxListeners } from 'node:events';
import type { Clock } from '#base';

/** Callers waiting for a condition, which is tested again whenever `wake` is called. */
export class Waiters {
  readonly #clock: Clock;
  readonly #checks = new Set<() => void>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  wake(): void {
    for (const check of this.#checks) check();
  }

  /** Resolves with whether `holds` came true in time. Rejects if `signal` aborts. */
  async until(
    holds: () => boolean,
    { signal, ms }: { signal?: AbortSignal; ms?: number },
  ): Promise<boolean> {
    signal?.throwIfAborted();
    if (holds()) return true;
    await new Promise<void>((resolve) => {
      const finish = () => {
        this.#checks.delete(check);
        signal?.removeEventListener('abort', finish);
        cancel?.();
        resolve();
      };
      const check = () => {
        if (holds()) finish();
      };
      const cancel = ms === undefined ? undefined : this.#clock.after(ms, finish);
      this.#checks.add(check);
      if (signal) setMaxListeners(0, signal);
      signal?.addEventListener('abort', finish);
    });
    signal?.throwIfAborted();
    return ms === undefined || holds();
  }
}
