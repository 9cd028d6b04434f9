import { backoffMs, Waiters, Wakeup, type Clock } from '#base';
import { addCause } from '../causes.ts';
import type { AddRequest } from '../input.ts';
import { policy, type Lane } from '../policy.ts';
import { mergeVersions, mergeWrites, type Writes } from '../versions.ts';
import type { AddItem, ForgetItem, WroteItem } from './protocol.ts';
import { RoundRobin } from './round-robin.ts';
import { timing } from './timing.ts';

type OutboxItem = AddItem | WroteItem | ForgetItem;

interface BufferedItem {
  /** The sequence number of the first change that was merged into it. */
  sequence: number;
  item: OutboxItem;
  dueAt?: number;
}

/** Keeps one script call, during which Redis serves nobody else, to a few milliseconds. */
const batchSize = 100;

/**
 * Adds on their way to Redis. One batch is in flight at a time, and the adds made meanwhile are
 * merged by key, so an outage of any length buffers only a few items for each key.
 */
export class Outbox {
  readonly #buffered = {
    normal: new RoundRobin<BufferedItem>(),
    low: new RoundRobin<BufferedItem>(),
  };
  readonly #flushes = new Waiters();
  readonly #retryWakeup: Wakeup;
  readonly #send: (items: OutboxItem[]) => Promise<unknown>;
  readonly #clock: Clock;
  #batch: BufferedItem[] = [];
  #sequence = 0;
  /** Redis has every change up to this sequence number. It is updated only while a flush waits. */
  #sentUpTo = 0;
  #closing = false;
  #closedWith: Error | undefined;
  #sending: Promise<void> | undefined;

  constructor(send: (items: OutboxItem[]) => Promise<unknown>, clock: Clock) {
    this.#send = send;
    this.#clock = clock;
    this.#retryWakeup = new Wakeup(clock);
  }

  get size(): number {
    return this.#buffered.normal.size + this.#buffered.low.size + this.#batch.length;
  }

  add({ key, tenant, lane, delayMs, versions, event, cause }: AddRequest): void {
    const name = `${delayMs === undefined ? 'now' : 'later'}:${key}`;
    const buffered = this.#buffer(lane, tenant, name, { key, tenant, lane });
    const { item } = buffered;
    if (!('lane' in item)) return;
    item.versions = mergeVersions(item.versions, versions);
    if (delayMs !== undefined) {
      buffered.dueAt = Math.min(buffered.dueAt ?? Infinity, this.#clock.now() + delayMs);
    }
    if (event === undefined) item.always = true;
    else if (item.events?.includes(event)) return;
    else (item.events ??= []).push(event);
    addCause(item, cause);
    if (item.events && item.events.length > policy.eventsKept) {
      item.events.shift();
      item.always = true;
    }
  }

  wrote(key: string, writes: Writes): void {
    const { item } = this.#buffer('normal', '', `wrote:${key}`, { key, wrote: writes });
    if ('wrote' in item) item.wrote = mergeWrites(item.wrote, writes);
  }

  /** Drops the versions and events that wait here, and has Redis drop its own. */
  forgetVersions(): void {
    const { normal, low } = this.#buffered;
    for (const { item } of [...this.#batch, ...normal.items(), ...low.items()]) {
      if ('wrote' in item) item.wrote = {};
      if ('lane' in item) Object.assign(item, { versions: undefined, events: undefined });
    }
    this.#buffer('normal', '', 'forget', { forget: true });
  }

  /** Resolves once Redis has every item so far. Rejects if `signal` aborts or the outbox closes first. */
  async flush(signal?: AbortSignal): Promise<void> {
    if (this.size === 0) return;
    const sequence = this.#sequence;
    const isSent = () => this.#sentUpTo >= sequence;
    await this.#flushes.until(() => isSent() || this.#closedWith !== undefined, { signal });
    if (this.#closedWith && !isSent()) throw this.#closedWith;
  }

  /** Cuts short the wait after a failure. */
  retryNow(): void {
    this.#retryWakeup.wake();
  }

  /** Sends what is left, unless that fails: flushes then reject with `reason`. Later adds are ignored. */
  async close(reason: Error): Promise<void> {
    this.#closing = true;
    this.retryNow();
    await this.#sending;
    this.#closedWith = reason;
    this.#flushes.recheck();
  }

  #buffer(lane: Lane, tenant: string, name: string, item: OutboxItem): BufferedItem {
    if (this.#closing) return { sequence: 0, item };
    const fresh = { sequence: ++this.#sequence, item };
    const buffered = this.#buffered[lane].getOrAdd(tenant, name, fresh);
    this.#sending ??= this.#sendAll();
    return buffered;
  }

  /** It waits on a Wakeup and not in `retry`, so that a reconnection ends the backoff at once. */
  async #sendAll(): Promise<void> {
    await Promise.resolve(); // The adds of one synchronous stretch go together.
    for (let failures = 0; this.size > 0;) {
      if (this.#batch.length === 0) this.#fillBatch();
      try {
        await this.#send(this.#batch.map((buffered) => this.#itemOf(buffered)));
        this.#batch = [];
        failures = 0;
        this.#resolveFlushes();
      } catch {
        if (this.#closing) break;
        await this.#retryWakeup.wait({ timeoutMs: backoffMs(++failures, timing.retry) });
      }
    }
    this.#sending = undefined;
  }

  /** As in the queue, tenants go round-robin, and real changes go first but leave a share. */
  #fillBatch(): void {
    const { normal, low } = this.#buffered;
    const urgent = normal.take(
      batchSize - Math.min(low.size, Math.ceil(batchSize / policy.lowEvery)),
    );
    this.#batch = [...urgent, ...low.take(batchSize - urgent.length)];
    this.#batch.sort((a, b) => a.sequence - b.sequence);
  }

  #itemOf({ item, dueAt }: BufferedItem): OutboxItem {
    if (dueAt === undefined) return item;
    return { ...item, delayMs: Math.max(dueAt - this.#clock.now(), 0) };
  }

  #resolveFlushes(): void {
    if (this.#flushes.size === 0) return;
    const { normal, low } = this.#buffered;
    this.#sentUpTo = [...normal.oldestItems(), ...low.oldestItems()].reduce(
      (upTo, { sequence }) => Math.min(upTo, sequence - 1),
      this.#sequence,
    );
    this.#flushes.recheck();
  }
}
