import type { Clock } from '#base';
import { timing } from './timing.ts';

/**
 * The time until which a run's lock is sure to be valid. It counts from when the request for the
 * lock was sent, on this process's monotonic clock, so a slow reply cannot stretch it. Once it has
 * passed, no renewal brings it back.
 */
export class LockDeadline implements Disposable {
  readonly #lost = new AbortController();
  readonly #clock: Clock;
  #expiresAt = Infinity;
  #cancelTimer: (() => void) | undefined;

  constructor(sentAt: number, clock: Clock) {
    this.#clock = clock;
    this.extend(sentAt);
  }

  /** Aborts when the deadline passes or the lock is known to be gone. */
  get signal(): AbortSignal {
    return this.#lost.signal;
  }

  /** Notes that a renewal which was sent at `sentAt` has succeeded. */
  extend(sentAt: number): void {
    this.#expireIfDue();
    if (this.signal.aborted) return;
    this.#expiresAt = sentAt + timing.deadlineMs;
    this.#cancelTimer?.();
    this.#cancelTimer = this.#clock.after(this.#expiresAt - this.#clock.now(), () =>
      this.#expire(),
    );
  }

  abort(why: string): void {
    this.#cancelTimer?.();
    if (!this.signal.aborted) this.#lost.abort(new Error(`the lock on the key ${why}`));
  }

  /** Throws if the deadline has passed, even if its timer has not fired yet. */
  assertHeld(): void {
    this.#expireIfDue();
    this.signal.throwIfAborted();
  }

  [Symbol.dispose](): void {
    this.#cancelTimer?.();
  }

  #expireIfDue(): void {
    if (this.#clock.now() >= this.#expiresAt) this.#expire();
  }

  #expire(): void {
    this.abort('was not renewed in time');
  }
}
