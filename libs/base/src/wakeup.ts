import type { Clock } from './clock.ts';
import { Waiters, type WaitLimits } from './waiters.ts';

/**
 * Wakes one loop when there is work for it. A `wake` that comes while the loop is busy is not lost:
 * it ends the next `wait` at once. Several count as one.
 */
export class Wakeup {
  readonly #waiters: Waiters;
  #pending = false;

  constructor(clock?: Clock) {
    this.#waiters = new Waiters(clock);
  }

  /** Whether the loop is inside `wait`. */
  get isWaiting(): boolean {
    return this.#waiters.size > 0;
  }

  /** Bound, so that it can be given as a listener. */
  readonly wake = (): void => {
    this.#pending = true;
    this.#waiters.recheck();
  };

  /**
   * Waits for a `wake`, the time-out or the signal. It never rejects, and gives false only once the
   * signal has aborted, which suits `while (await wakeup.wait({ signal }))`.
   */
  async wait(limits: WaitLimits = {}): Promise<boolean> {
    await this.#waiters.until(() => this.#pending, limits).catch(() => undefined);
    this.#pending = false;
    return !limits.signal?.aborted;
  }
}
