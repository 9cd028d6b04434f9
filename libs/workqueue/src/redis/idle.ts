import type { Clock } from '#base';
import type { RedisClient, RedisConnection } from 'coppice/redis';
import { Alarm } from './alarm.ts';
import type { Change } from './protocol.ts';
import { timing } from './timing.ts';

/**
 * A worker's wait for something to do: for BullMQ's marker, or for the next timer. The timer is
 * kept here because an idle Redis ends a blocked command up to 100 ms late.
 */
export class Idle {
  readonly #client: RedisClient;
  readonly #shared: RedisClient;
  readonly #marker: string;
  readonly #clock: Clock;
  readonly #alarm: Alarm;
  #due = Infinity;
  #listening = false;
  #called = true;
  #closed = false;

  constructor(redis: RedisConnection, marker: string, clock: Clock) {
    this.#client = redis.duplicate();
    this.#shared = redis.client;
    this.#marker = marker;
    this.#clock = clock;
    this.#alarm = new Alarm(clock);
    this.#client.on('ready', () => this.#wake());
  }

  /** Whether Redis had no key to give when last heard from, with no wake-up since. */
  get drained(): boolean {
    return !this.#called;
  }

  /** Takes note of a reply from Redis, or of a failure to get one. */
  observe(change: Change | undefined): void {
    const due = this.#clock.now() + (change ? (change.dueInMs ?? Infinity) : timing.retry.maxMs);
    const sooner = due < this.#due;
    this.#due = due;
    this.#called = change?.more ?? false;
    if (sooner && this.#alarm.sleeping) this.#alarm.ring();
  }

  /** Resolves when it is worth asking for a key, and after a second in any case. */
  async wait(): Promise<void> {
    const limit = this.#clock.now() + timing.pollMs;
    const left = () => Math.min(limit, this.#due) - this.#clock.now();
    while (!this.#called && !this.#closed && left() > 0) {
      void this.#listen();
      await this.#alarm.sleep(Math.ceil(left()));
    }
    this.#called = true;
  }

  close(): void {
    this.#closed = true;
    this.#alarm.ring();
    this.#client.disconnect();
  }

  #wake(): void {
    this.#called = true;
    this.#alarm.ring();
  }

  async #listen(): Promise<void> {
    if (this.#listening || this.#client.status !== 'ready') return;
    this.#listening = true;
    const marker = await this.#client.bzpopmin(this.#marker, 2).catch(() => undefined);
    this.#listening = false;
    if (marker === undefined) return;
    if (marker === null) this.#alarm.ring();
    else if (this.#alarm.sleeping) this.#wake();
    // This worker has become busy since it began to listen, so the call is for another.
    else await this.#shared.zadd(this.#marker, 0, '0').catch(() => undefined);
  }
}
