import { backoffMs, type Clock } from 'coppice/telemetry';
import type { Versions } from '../contract.ts';
import type { Add } from '../input.ts';
import { policy, type Lane } from '../policy.ts';
import { mergeVersions } from '../versions.ts';
import { Alarm } from './alarm.ts';
import type { AddItem, WroteItem } from './protocol.ts';
import { timing } from './timing.ts';
import { Waiters } from './waiters.ts';

interface Held {
  /** The number of the first change that went into it. */
  number: number;
  item: AddItem | WroteItem;
  due?: number;
}

/** Keeps one script call, during which Redis serves nobody else, to a few milliseconds. */
const batchSize = 200;

/**
 * Adds on their way to Redis. One batch is in flight at a time, and the adds made meanwhile are
 * merged by key, so an outage of any length holds only a few items for each key.
 */
export class Outbox {
  readonly #held = { normal: new Map<string, Held>(), low: new Map<string, Held>() };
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
    const held = this.#hold(lane, slot, { key, tenant, lane });
    const { item } = held;
    if ('wrote' in item) return;
    item.tenant = tenant;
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

  wrote(key: string, versions: Versions): void {
    const { item } = this.#hold('normal', `wrote:${key}`, { key, wrote: versions });
    if ('wrote' in item) item.wrote = mergeVersions(item.wrote, versions) ?? versions;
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

  #hold(lane: Lane, slot: string, item: Held['item']): Held {
    const held = this.#held[lane].get(slot) ?? { number: this.#changes + 1, item };
    if (this.#closing) return held;
    this.#changes++;
    this.#held[lane].set(slot, held);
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
        this.#waiters.reached(Math.min(this.#oldest('normal'), this.#oldest('low')) - 1);
      } catch {
        if (this.#closing) break;
        await this.#alarm.sleep(backoffMs(++failures, timing.retry));
      }
    }
    this.#sending = undefined;
  }

  /** Real changes go first here too, and leave a share for the rest. */
  #fillBatch(): void {
    const share = Math.min(this.#held.low.size, batchSize / policy.lowEvery);
    for (const [lane, limit] of [
      [this.#held.normal, batchSize - share],
      [this.#held.low, batchSize],
    ] as const) {
      for (const [slot, held] of lane) {
        if (this.#batch.length >= limit) break;
        this.#batch.push(held);
        lane.delete(slot);
      }
    }
    // Of a key's adds at two priorities, the later one names its tenant.
    this.#batch.sort((a, b) => a.number - b.number);
  }

  #itemOf({ item, due }: Held): Held['item'] {
    return due === undefined ? item : { ...item, delayMs: Math.max(due - this.#clock.now(), 0) };
  }

  #oldest(lane: Lane): number {
    return this.#held[lane].values().next().value?.number ?? Infinity;
  }
}
