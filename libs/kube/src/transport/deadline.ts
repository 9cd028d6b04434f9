import type { Clock } from '#base';
import { ConnectionError } from '../errors.ts';
import type { Exchange } from './exchange.ts';

interface DeadlineOptions {
  action: string;
  signals: readonly (AbortSignal | undefined)[];
}

/**
 * Cancels one call when its time is up or one of its signals aborts. Dispose of it to close the
 * request. It is used in place of `AbortSignal.any` and `AbortSignal.timeout` because one lives as
 * long as each watch, and thousands of watches are open at once.
 */
export class Deadline implements Disposable {
  readonly #action: string;
  readonly #signals: readonly AbortSignal[];
  readonly #clock: Clock;
  #cancelTimer: (() => void) | undefined;
  #endsAt = 0;
  #cancel: Exchange['cancel'] | undefined;
  #controller: AbortController | undefined;
  #expiry: { reason: unknown } | undefined;

  constructor(call: DeadlineOptions, ms: number, clock: Clock) {
    this.#action = call.action;
    this.#signals = call.signals.filter((signal) => signal !== undefined);
    this.#clock = clock;
    for (const signal of this.#signals) signal.throwIfAborted();
    for (const signal of this.#signals) signal.addEventListener('abort', this);
    this.restart(ms);
  }

  get expired(): boolean {
    return this.#expiry !== undefined;
  }

  get remainingMs(): number {
    return this.#endsAt - this.#clock.now();
  }

  /** Aborts at the deadline. It is made on demand, since most calls never need it. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.#expiry) this.#controller.abort();
    return this.#controller.signal;
  }

  restart(ms: number): void {
    this.#cancelTimer?.();
    this.#endsAt = this.#clock.now() + ms;
    this.#cancelTimer = this.#clock.after(ms, () => {
      this.#expire(new ConnectionError(this.#action, `timed out after ${Math.round(ms)} ms`));
    });
  }

  /** Sets the function that cancels the request, at the deadline and on disposal. */
  onExpiry(cancel: Exchange['cancel']): void {
    this.#cancel = cancel;
  }

  /** Waits for `work` until the deadline, without cancelling it: other calls share it. */
  race<T>(work: T | Promise<T>): T | Promise<T> {
    if (!(work instanceof Promise)) return work;
    return new Promise<T | undefined>((resolve, reject) => {
      work.then(resolve, reject);
      if (this.expired) resolve(undefined);
      else this.signal.addEventListener('abort', () => resolve(undefined));
    }).then((value) => {
      this.throwIfExpired();
      return value as T;
    });
  }

  /** Like `race`, but the time is not counted: only a signal ends the wait. */
  async pauseFor<T>(work: T | Promise<T>): Promise<T> {
    const { remainingMs } = this;
    this.#cancelTimer?.();
    const value = await this.race(work);
    this.restart(remainingMs);
    return value;
  }

  throwIfExpired(): void {
    if (this.#expiry) throw this.#expiry.reason;
  }

  /**
   * The error to throw for a network failure: why the call was cancelled, or a `ConnectionError`.
   */
  explain(error: unknown): unknown {
    return this.#expiry ? this.#expiry.reason : new ConnectionError(this.#action, error);
  }

  /** The `abort` listener of the caller's signals. */
  handleEvent({ target }: Event): void {
    this.#expire((target as AbortSignal).reason);
  }

  [Symbol.dispose](): void {
    this.#cancelTimer?.();
    for (const signal of this.#signals) signal.removeEventListener('abort', this);
    this.#cancel?.();
  }

  #expire(reason: unknown): void {
    this.#expiry ??= { reason };
    this.#controller?.abort();
    this.#cancel?.(new Error('cancelled'));
  }
}
