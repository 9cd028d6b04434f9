import type { Clock } from '#base';
import { timing } from './timing.ts';

/**
 * The time until which a run's lock is sure to stand. It counts from when the lock was asked for,
 * on this process's monotonic clock, so no delay of the reply can stretch it. Once past, it stays so.
 */
export class Deadline implements Disposable {
  readonly #lost = new AbortController();
  readonly #clock: Clock;
  #at = Infinity;
  #cancel: (() => void) | undefined;

  constructor(askedAt: number, clock: Clock) {
    this.#clock = clock;
    this.extend(askedAt);
  }

  get signal(): AbortSignal {
    return this.#lost.signal;
  }

  /** Notes that a renewal which was sent at `askedAt` has succeeded. */
  extend(askedAt: number): void {
    this.#check();
    if (this.signal.aborted) return;
    this.#at = askedAt + timing.holdMs;
    this.#cancel?.();
    this.#cancel = this.#clock.after(this.#at - this.#clock.now(), () => this.#expire());
  }

  lose(why: string): void {
    this.#cancel?.();
    if (!this.signal.aborted) this.#lost.abort(new Error(`the lock on the key ${why}`));
  }

  assertHeld(): void {
    this.#check();
    this.signal.throwIfAborted();
  }

  [Symbol.dispose](): void {
    this.#cancel?.();
  }

  #check(): void {
    if (this.#clock.now() >= this.#at) this.#expire();
  }

  #expire(): void {
    this.lose('was not renewed in time');
  }
}
