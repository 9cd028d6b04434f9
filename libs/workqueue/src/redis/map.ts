import { Listeners, sleep, Waiters, Wakeup } from '#base';
import type { RedisConnection } from 'coppice/redis';
import type { Telemetry } from 'coppice/telemetry';
import type { LRUCache } from 'lru-cache';
import type { SharedMap } from '../contract.ts';
import type { QueueId } from '../identity.ts';
import { ttlCache } from '../ttl-cache.ts';
import { prefixOf } from './layout.ts';
import { mapPageSize } from './lua/map.ts';
import { readOldMap } from './old-layout.ts';
import { mapScript, type MapEntry, type MapOps } from './protocol.ts';
import { Session } from './session.ts';
import { timing } from './timing.ts';

/** One replica's copy of a map in Redis. It sends its changes and fetches the others' in one call. */
export class RedisMap implements SharedMap {
  readonly #redis: RedisConnection;
  readonly #id: QueueId;
  readonly #telemetry: Telemetry;
  readonly #values = new Map<string, string>();
  /** The stamp of each entry that Redis is known to have with a value. */
  readonly #stamps = new Map<string, number>();
  readonly #deletedStamps: LRUCache<string, number>;
  /** Local writes, and after a loss the stamped copies that restore Redis. */
  readonly #unsent = new Map<string, MapEntry>();
  readonly #listeners: Listeners<[string, string | undefined]>;
  readonly #flushes = new Waiters();
  readonly #session: Session<MapOps>;
  readonly #wakeup: Wakeup;
  readonly #syncing: Promise<void>;
  #revision = 0;
  #syncsStarted = 0;
  /** The number of the last sync that left nothing to send or fetch. */
  #lastFullSync = 0;
  #hasReadOldMap = false;
  #differsFromRedis = false;
  #state: 'open' | 'closing' | 'closed' = 'open';

  constructor(redis: RedisConnection, id: QueueId, telemetry: Telemetry, onClosed: () => void) {
    const log = telemetry.log.child({ map: id.name });
    const prefix = prefixOf(redis.keys, 'map', id);
    const onLoss = (damage?: string) => this.#restore(damage);
    this.#redis = redis;
    this.#id = id;
    this.#telemetry = { ...telemetry, log };
    this.#deletedStamps = ttlCache(timing.sessionMs, telemetry.clock);
    this.#listeners = new Listeners(log);
    this.#session = new Session({ redis, script: mapScript, prefix, log, onLoss });
    this.#wakeup = new Wakeup(telemetry.clock);
    this.#syncing = this.#syncUntilClosed().finally(onClosed);
  }

  get(key: string): string | undefined {
    return this.#values.get(key.toWellFormed());
  }

  entries(): Iterable<[string, string]> {
    return this.#values.entries();
  }

  set(givenKey: string, value: string | undefined): void {
    // Redis stores UTF-8, so this is the key as it will come back.
    const key = givenKey.toWellFormed();
    this.#unsent.set(key, { key, value });
    this.#wakeup.wake();
    this.#apply(key, value);
  }

  async flush(signal?: AbortSignal): Promise<void> {
    const nextSync = this.#syncsStarted + 1;
    const isSynced = () => this.#lastFullSync >= nextSync;
    this.#wakeup.wake();
    await this.#flushes.until(() => isSynced() || this.#state === 'closed', { signal });
    if (!isSynced()) throw new Error(`map "${this.#id.name}" is closed`);
  }

  onChange(listener: (key: string, value: string | undefined) => void): Disposable {
    return this.#listeners.add(listener);
  }

  /** Tells the map that Redis can be reached again. */
  reconnected(): void {
    this.#wakeup.wake();
  }

  [Symbol.asyncDispose](): Promise<void> {
    if (this.#state === 'open') this.#state = 'closing';
    this.#wakeup.wake();
    return this.#syncing;
  }

  async #syncUntilClosed(): Promise<void> {
    for (;;) {
      const result = await this.#sync().catch(() => 'failed' as const);
      if (this.#state === 'closing' && (result === 'failed' || this.#unsent.size === 0)) break;
      if (result === 'failed') await sleep(this.#telemetry.clock, timing.retry.baseMs);
      if (result !== 'more') await this.#wakeup.wait({ timeoutMs: timing.mapPollMs });
    }
    this.#state = 'closed';
    this.#deletedStamps.clear();
    this.#flushes.recheck();
  }

  async #sync(): Promise<'done' | 'more'> {
    if (!this.#hasReadOldMap) await this.#importOldMap();
    const number = ++this.#syncsStarted;
    const sent = [...this.#unsent.values().take(mapPageSize)];
    const allSent = sent.length === this.#unsent.size;
    const input = { entries: sent, revision: this.#revision, differs: this.#differsFromRedis };
    const { stamps = [], entries = [], revision, size } = await this.#session.call('sync', input);
    this.#revision = revision;
    for (const [index, entry] of sent.entries()) {
      if (this.#unsent.get(entry.key) !== entry) continue;
      this.#unsent.delete(entry.key);
      this.#setStamp(entry, stamps[index] ?? 0);
    }
    for (const entry of entries) this.#receive(entry);
    if (!allSent || entries.length === mapPageSize) return 'more';
    // An entry whose records are all gone leaves no trace in Redis. Only a copy can miss it.
    this.#differsFromRedis = this.#unsent.size === 0 && size !== this.#stamps.size;
    this.#lastFullSync = number;
    this.#flushes.recheck();
    return 'done';
  }

  /** The entries go to Redis as copies, and reach this replica's own copy by coming back. */
  async #importOldMap(): Promise<void> {
    const unreachable = this.#redis.problem();
    if (unreachable !== undefined) throw new Error(unreachable);
    for (const entry of await readOldMap(this.#redis, this.#id)) {
      if (!this.#unsent.has(entry.key)) this.#unsent.set(entry.key, entry);
    }
    this.#hasReadOldMap = true;
  }

  #receive(entry: MapEntry & { stamp: number }): void {
    const unsent = this.#unsent.get(entry.key);
    if (unsent && unsent.stamp === undefined) return;
    if (entry.stamp < (this.#stampOf(entry.key) ?? 0)) return;
    this.#unsent.delete(entry.key);
    this.#setStamp(entry, entry.stamp);
    this.#apply(entry.key, entry.value);
  }

  #restore(damage: string | undefined): void {
    this.#telemetry.log.warn({ damage }, 'Redis has lost data; restoring the map from this copy');
    this.#revision = 0;
    this.#differsFromRedis = false;
    for (const key of [...this.#stamps.keys(), ...this.#deletedStamps.keys()]) {
      if (this.#unsent.has(key)) continue;
      this.#unsent.set(key, { key, value: this.#values.get(key), stamp: this.#stampOf(key) });
    }
  }

  #stampOf(key: string): number | undefined {
    return this.#stamps.get(key) ?? this.#deletedStamps.get(key);
  }

  #setStamp({ key, value }: MapEntry, stamp: number): void {
    if (value === undefined) {
      this.#stamps.delete(key);
      this.#deletedStamps.set(key, stamp);
    } else {
      this.#stamps.set(key, stamp);
    }
  }

  #apply(key: string, value: string | undefined): void {
    if (this.#values.get(key) === value) return;
    if (value === undefined) this.#values.delete(key);
    else this.#values.set(key, value);
    this.#listeners.emit(key, value);
  }
}
