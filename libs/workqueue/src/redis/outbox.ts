import { backoffMs, type Clock } from '#base';
import type { Add } from '../input.ts';
import { policy, type Lane } from '../policy.ts';
import { mergeVersions, mergeWrites, type Writes } from '../versions.ts';
import { Alarm } from './alarm.ts';
import type { AddItem, WroteItem } from './protocol.ts';
import { timing } from './timing.ts';
import { Turns } from './turns.ts';
import { Waiters } from './waiters.ts';

interface Held {
  /** The number of the first change that went into it. */
  number: number;
  item: AddItem | WroteItem;
  due?: number;
}

/** Keeps one script call, during which Redis serves nobody else, to a few milliseconds. */
const batchSize = 100;

/**
 * Adds on their way to Redis. One batch is in flight at a time, and the adds made meanwhile are
 * merged by key, so an outage of any length holds only a few items for each key.
 */
export class Outbox {
  readonly #held = { normal: new Turns<Held>(), low: new Turns<Held>() };
  readonly #waiters = new Waiters();
  readonly #alarm: Alarm;
  readonly #send: (items: Held['item'][]) => Promise<unknown>;
  readonly #clock: Clock;
  #batch: Held[] = [];
  #changes = 0;
  #closing = false;
  #sending: Promise<void> | undefined;

  constructor(send: (items: Held['item'][]) => Promise<unknown>, clock: Clock) {
    this.#send = send;
    this.#clock = clock;
    this.#alarm = new Alarm(clock);
  }

  get size(): number {
    return this.#held.normal.size + this.#held.low.size + this.#batch.length;
  }

  add({ key, tenant, lane, delayMs, versions, event }: Add): void {
    const slot = `${delayMs === undefined ? 'now' : 'later'}:${key}`;
    const held = this.#hold(lane, tenant, slot, { key, tenant, lane });
    const { item } = held;
    if ('wrote' in item) return;
    item.versions = mergeVersions(item.versions, versions);
    if (delayMs !== undefined) {
      held.due = Math.min(held.due ?? Infinity, this.#clock.now() + delayMs);
    }
    if (event === undefined) item.always = true;
    else if (!item.events?.includes(event)) (item.events ??= []).push(event);
    if (item.events && item.events.length > policy.eventsKept) {
      item.events.shift();
      item.always = true;
    }
  }

  wrote(key: string, writes: Writes): void {
    const { item } = this.#hold('normal', '', `wrote:${key}`, { key, wrote: writes });
    if ('wrote' in item) item.wrote = mergeWrites(item.wrote, writes);
  }

  async flush(signal?: AbortSignal): Promise<void> {
    if (this.size > 0) await this.#waiters.wait(this.#changes, signal);
  }

  retryNow(): void {
    this.#alarm.ring();
  }

  /** Sends what is left, unless that fails. Later adds are ignored. */
  async close(reason: Error): Promise<void> {
    this.#closing = true;
    this.retryNow();
    await this.#sending;
    this.#waiters.close(reason);
  }

  #hold(lane: Lane, tenant: string, slot: string, item: Held['item']): Held {
    if (this.#closing) return { number: 0, item };
    const held = this.#held[lane].ensure(tenant, slot, { number: ++this.#changes, item });
    this.#sending ??= this.#drain();
    return held;
  }

  async #drain(): Promise<void> {
    await Promise.resolve(); // The adds of one synchronous stretch go together.
    for (let failures = 0; this.size > 0;) {
      if (this.#batch.length === 0) this.#fillBatch();
      try {
        await this.#send(this.#batch.map((held) => this.#itemOf(held)));
        this.#batch = [];
        failures = 0;
        if (this.#waiters.size > 0) this.#waiters.reached(this.#oldest() - 1);
      } catch {
        if (this.#closing) break;
        await this.#alarm.sleep(backoffMs(++failures, timing.retry));
      }
    }
    this.#sending = undefined;
  }

  /** As in the queue, tenants take turns, and real changes go first but leave a share. */
  #fillBatch(): void {
    const { normal, low } = this.#held;
    const urgent = normal.take(
      batchSize - Math.min(low.size, Math.ceil(batchSize / policy.lowEvery)),
    );
    this.#batch = [...urgent, ...low.take(batchSize - urgent.length)];
    this.#batch.sort((a, b) => a.number - b.number);
  }

  #itemOf({ item, due }: Held): Held['item'] {
    return due === undefined ? item : { ...item, delayMs: Math.max(due - this.#clock.now(), 0) };
  }

  #oldest(): number {
    const heads = [...this.#held.normal.heads(), ...this.#held.low.heads()];
    return heads.reduce((oldest, { number }) => Math.min(oldest, number), Infinity);
  }
}
