import { sleep } from '#base';
import type { RedisConnection } from 'coppice/redis';
import type { Telemetry } from 'coppice/telemetry';
import type { SharedMap } from '../contract.ts';
import { Expiring } from '../expiring.ts';
import { Listeners } from '../listeners.ts';
import { Alarm } from './alarm.ts';
import { prefixOf } from './layout.ts';
import { mapPage } from './lua/map.ts';
import { mapScript, type MapEntry, type MapOps } from './protocol.ts';
import { Session } from './session.ts';
import { timing } from './timing.ts';
import { Waiters } from './waiters.ts';

/** One replica's copy of a map in Redis. It sends its changes and fetches the others' in one call. */
export class RedisMap implements SharedMap {
  readonly #name: string;
  readonly #telemetry: Telemetry;
  readonly #values = new Map<string, string>();
  readonly #stamps = new Map<string, number>();
  readonly #deletedStamps: Expiring<number>;
  /** Local writes, and after a loss the stamped copies that restore Redis. */
  readonly #unsent = new Map<string, MapEntry>();
  readonly #listeners: Listeners<[string, string | undefined]>;
  readonly #waiters = new Waiters();
  readonly #session: Session<MapOps>;
  readonly #alarm: Alarm;
  readonly #syncing: Promise<void>;
  #revision = 0;
  #rounds = 0;
  #closing = false;

  constructor(redis: RedisConnection, name: string, telemetry: Telemetry, onClosed: () => void) {
    const log = telemetry.log.child({ map: name });
    const prefix = prefixOf(redis.keys, 'map', name);
    const onLoss = () => this.#restore();
    this.#name = name;
    this.#telemetry = { ...telemetry, log };
    this.#deletedStamps = new Expiring(timing.sessionMs, telemetry.clock);
    this.#listeners = new Listeners(log);
    this.#session = new Session({ redis, script: mapScript, prefix, log, onLoss });
    this.#alarm = new Alarm(telemetry.clock);
    this.#syncing = this.#keepSyncing().finally(onClosed);
  }

  get(key: string): string | undefined {
    return this.#values.get(key);
  }

  entries(): Iterable<[string, string]> {
    return this.#values.entries();
  }

  set(key: string, value: string | undefined): void {
    this.#unsent.set(key, { key, value });
    this.#alarm.ring();
    this.#apply(key, value);
  }

  flush(signal?: AbortSignal): Promise<void> {
    this.#alarm.ring();
    return this.#waiters.wait(this.#rounds + 1, signal);
  }

  onChange(listener: (key: string, value: string | undefined) => void): Disposable {
    return this.#listeners.add(listener);
  }

  /** Tells the map that Redis is within reach again. */
  reconnected(): void {
    this.#alarm.ring();
  }

  [Symbol.asyncDispose](): Promise<void> {
    this.#closing = true;
    this.#alarm.ring();
    return this.#syncing;
  }

  async #keepSyncing(): Promise<void> {
    for (;;) {
      const result = await this.#sync().catch(() => 'failed' as const);
      if (this.#closing && (result === 'failed' || this.#unsent.size === 0)) break;
      if (result === 'failed') await sleep(this.#telemetry.clock, timing.retry.baseMs);
      if (result !== 'more') await this.#alarm.sleep(timing.mapPollMs);
    }
    this.#waiters.close(new Error(`map "${this.#name}" is closed`));
  }

  async #sync(): Promise<'done' | 'more'> {
    const round = ++this.#rounds;
    const sent = [...this.#unsent.values().take(mapPage)];
    const allSent = sent.length === this.#unsent.size;
    const reply = await this.#session.call('sync', { entries: sent, revision: this.#revision });
    const { stamps = [], entries = [] } = reply;
    this.#revision = reply.revision;
    for (const [index, entry] of sent.entries()) {
      if (this.#unsent.get(entry.key) !== entry) continue;
      this.#unsent.delete(entry.key);
      this.#stamp(entry, stamps[index] ?? 0);
    }
    for (const entry of entries) this.#receive(entry);
    if (!allSent || entries.length === mapPage) return 'more';
    this.#waiters.reached(round);
    return 'done';
  }

  #receive(entry: MapEntry & { stamp: number }): void {
    const unsent = this.#unsent.get(entry.key);
    if (unsent && unsent.stamp === undefined) return;
    if (entry.stamp < (this.#stampOf(entry.key) ?? 0)) return;
    this.#unsent.delete(entry.key);
    this.#stamp(entry, entry.stamp);
    this.#apply(entry.key, entry.value);
  }

  #restore(): void {
    this.#telemetry.log.warn('Redis has lost data; restoring the map from this copy');
    this.#revision = 0;
    for (const [key] of [...this.#stamps, ...this.#deletedStamps.entries()]) {
      if (this.#unsent.has(key)) continue;
      this.#unsent.set(key, { key, value: this.#values.get(key), stamp: this.#stampOf(key) });
    }
  }

  #stampOf(key: string): number | undefined {
    return this.#stamps.get(key) ?? this.#deletedStamps.get(key);
  }

  #stamp({ key, value }: MapEntry, stamp: number): void {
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
