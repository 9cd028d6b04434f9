import { setMaxListeners } from 'node:events';
import type { Clock } from '#base';
import { ConnectionError } from '../errors.ts';
import type { Exchange } from './exchange.ts';

interface Limited {
  action: string;
  signals: readonly (AbortSignal | undefined)[];
}

/** Ends one call when its time is up or its caller aborts. Disposing of it lets go of the request. */
export class Limit implements Disposable {
  readonly #action: string;
  readonly #signals: readonly AbortSignal[];
  readonly #clock: Clock;
  #cancelTimer: (() => void) | undefined;
  #endsAt = 0;
  #cancel: Exchange['cancel'] | undefined;
  #controller: AbortController | undefined;
  #outcome: { reason: unknown } | undefined;

  constructor(call: Limited, ms: number, clock: Clock) {
    this.#action = call.action;
    this.#signals = call.signals.filter((signal) => signal !== undefined);
    this.#clock = clock;
    for (const signal of this.#signals) signal.throwIfAborted();
    for (const signal of this.#signals) {
      setMaxListeners(0, signal); // Any number of requests may share one.
      signal.addEventListener('abort', this);
    }
    this.restart(ms);
  }

  get reached(): boolean {
    return this.#outcome !== undefined;
  }

  get remainingMs(): number {
    return this.#endsAt - this.#clock.now();
  }

  /** Made on demand: most calls never wait for anything but their answer. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.#outcome) this.#controller.abort();
    return this.#controller.signal;
  }

  restart(ms: number): void {
    this.#cancelTimer?.();
    this.#endsAt = this.#clock.now() + ms;
    this.#cancelTimer = this.#clock.after(ms, () => {
      this.#reach(new ConnectionError(this.#action, `timed out after ${Math.round(ms)} ms`));
    });
  }

  /** Calls `cancel` when the limit is reached. */
  govern(cancel: Exchange['cancel']): void {
    this.#cancel = cancel;
  }

  /** Waits for work that other calls share, and so must not be cancelled. */
  race<T>(work: T | Promise<T>): T | Promise<T> {
    if (!(work instanceof Promise)) return work;
    return new Promise<T | undefined>((resolve, reject) => {
      work.then(resolve, reject);
      if (this.reached) resolve(undefined);
      else this.signal.addEventListener('abort', () => resolve(undefined));
    }).then((value) => {
      this.throwIfReached();
      return value as T;
    });
  }

  throwIfReached(): void {
    if (this.#outcome) throw this.#outcome.reason;
  }

  /** What to throw for a failure on the wire: the cause of the cancellation, if it was one. */
  explain(error: unknown): unknown {
    return this.#outcome ? this.#outcome.reason : new ConnectionError(this.#action, error);
  }

  /** Hears of a caller's abort. */
  handleEvent({ target }: Event): void {
    this.#reach((target as AbortSignal).reason);
  }

  [Symbol.dispose](): void {
    this.#cancelTimer?.();
    for (const signal of this.#signals) signal.removeEventListener('abort', this);
    this.#cancel?.();
  }

  #reach(reason: unknown): void {
    this.#outcome ??= { reason };
    this.#controller?.abort();
    this.#cancel?.(new Error('cancelled'));
  }
}
