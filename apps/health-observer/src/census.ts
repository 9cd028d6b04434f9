import type { CacheEvent, Informer } from 'coppice/cache';
import type { Runtime } from 'coppice/controller';
import { keyOf } from 'coppice/kube';
import { HealthCheck } from 'coppice/sources';
import { defaultSettings, type Settings } from './settings.ts';

interface CensusEvents {
  /** A namespace has its first check. */
  occupied(namespace: string): void;
  /** A namespace has lost its last check. */
  vacated(namespace: string): void;
  /** A check has not changed, but its tenant or the limits on it have. */
  reconsider(check: HealthCheck): void;
}

/** Changes within this time are counted together. */
const recountMs = 100;

/** Knows which namespaces hold checks, and which checks are beyond their tenant's quota. */
export class Census implements Disposable {
  readonly #runtime: Runtime;
  readonly #events: CensusEvents;
  readonly #namespaces = new Map<string, { tenant: string; checks: Map<string, HealthCheck> }>();
  readonly #held = new DisposableStack();
  readonly #checks: Informer<HealthCheck>;
  #settings = defaultSettings;
  #overQuota = new Map<string, HealthCheck>();
  #cancelRecount: (() => void) | undefined;
  #recounted: PromiseWithResolvers<undefined> | undefined;
  #lastRecountMs = 0;

  constructor(runtime: Runtime, events: CensusEvents) {
    this.#runtime = runtime;
    this.#events = events;
    this.#checks = this.#held.use(runtime.cache.watch(HealthCheck));
    this.#checks.addEventHandler((event) => this.#see(event));
    this.#held.use(runtime.onScopeChange(() => this.#scheduleRecount()));
    this.#held.defer(() => this.#endWait());
  }

  get settings(): Settings {
    return this.#settings;
  }

  setSettings(settings: Settings): void {
    const before = this.#settings;
    this.#settings = settings;
    this.#recount();
    if (settings.minInterval === before.minInterval) return;
    for (const { checks } of this.#namespaces.values()) this.#reconsider(checks.values());
  }

  /** A tenant's oldest checks are within its quota, so a new one never stops one that works. */
  async isOverQuota({ metadata }: HealthCheck): Promise<boolean> {
    const tenant = this.#runtime.tenantOf(metadata.namespace ?? '');
    const entries = this.#namespaces.values().filter((it) => it.tenant === tenant);
    const total = entries.reduce((sum, { checks }) => sum + checks.size, 0);
    // Only a tenant that has too many waits for them to be ranked.
    if (total > this.#settings.maxChecksPerTenant || this.#overQuota.has(keyOf(metadata))) {
      await this.#recounted?.promise;
    }
    return this.#overQuota.has(keyOf(metadata));
  }

  /** Whether some of the tenant's checks have yet to be listed, so that its count is too low. */
  isCounting(tenant: string): boolean {
    return this.#checks
      .troubles()
      .some(
        ({ namespace = '', state }) =>
          state === 'syncing' && this.#runtime.tenantOf(namespace) === tenant,
      );
  }

  [Symbol.dispose](): void {
    this.#held.dispose();
  }

  #see({ type, object }: CacheEvent<HealthCheck>): void {
    if (type === 'update') return;
    const { namespace = '', name } = object.metadata;
    const known = this.#namespaces.get(namespace);
    const entry = known ?? { tenant: this.#runtime.tenantOf(namespace), checks: new Map() };
    if (type === 'add') entry.checks.set(name, object);
    else entry.checks.delete(name);
    if (entry.checks.size === 0) {
      this.#namespaces.delete(namespace);
      this.#events.vacated(namespace);
    } else if (!known) {
      this.#namespaces.set(namespace, entry);
      this.#events.occupied(namespace);
    }
    this.#scheduleRecount();
  }

  #scheduleRecount(): void {
    // However many checks a tenant piles up, ranking them takes a twentieth of the time at most.
    const waitMs = Math.max(recountMs, 20 * this.#lastRecountMs);
    this.#recounted ??= Promise.withResolvers();
    this.#cancelRecount ??= this.#runtime.telemetry.clock.after(waitMs, () => this.#recount());
  }

  #endWait(): void {
    this.#cancelRecount?.();
    this.#recounted?.resolve(undefined);
    this.#cancelRecount = this.#recounted = undefined;
  }

  #recount(): void {
    const { clock } = this.#runtime.telemetry;
    const startedAt = clock.now();
    this.#endWait();
    for (const [namespace, entry] of this.#namespaces) {
      const tenant = this.#runtime.tenantOf(namespace);
      if (tenant !== entry.tenant) this.#reconsider(entry.checks.values());
      entry.tenant = tenant;
    }
    const limit = this.#settings.maxChecksPerTenant;
    const [before, after] = [this.#overQuota, new Map<string, HealthCheck>()];
    for (const entries of Map.groupBy(this.#namespaces.values(), (it) => it.tenant).values()) {
      if (entries.reduce((sum, { checks }) => sum + checks.size, 0) <= limit) continue;
      const checks = entries.flatMap((entry) => [...entry.checks.values()]).sort(oldestFirst);
      for (const check of checks.slice(limit)) after.set(keyOf(check.metadata), check);
    }
    this.#overQuota = after;
    for (const [key, check] of [...before, ...after]) {
      if (before.has(key) !== after.has(key)) this.#events.reconsider(check);
    }
    this.#lastRecountMs = clock.now() - startedAt;
  }

  #reconsider(checks: Iterable<HealthCheck>): void {
    for (const check of checks) this.#events.reconsider(check);
  }
}

function oldestFirst(a: HealthCheck, b: HealthCheck): number {
  const [first = '', second = ''] = [a.metadata.creationTimestamp, b.metadata.creationTimestamp];
  if (first !== second) return first < second ? -1 : 1;
  return keyOf(a.metadata) < keyOf(b.metadata) ? -1 : 1;
}
