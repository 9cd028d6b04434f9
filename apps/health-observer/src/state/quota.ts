import { Listeners, Waiters } from '#base';
import type { CacheEvent, Informer } from 'coppice/cache';
import type { Runtime } from 'coppice/controller';
import { keyOf } from 'coppice/kube';
import { HealthCheck, type Source } from 'coppice/sources';
import { checksOverQuota } from '../plan/quota.ts';
import { defaultSettings, type HealthSettings } from '../settings.ts';

/** Is kept equal to the set of namespaces that have a HealthCheck. */
interface NamespacesWithChecks {
  addNamespace(namespace: string): void;
  removeNamespace(namespace: string): void;
}

/** Changes within this time are counted together. */
const recountMs = 100;

/** Tracks which namespaces have checks, and which checks are over their tenant's quota. */
export class QuotaTracker implements Disposable {
  readonly #runtime: Runtime;
  readonly #namespacesWithChecks: NamespacesWithChecks;
  readonly #namespaces = new Map<string, { tenant: string; checks: Map<string, HealthCheck> }>();
  readonly #disposables = new DisposableStack();
  readonly #checks: Informer<HealthCheck>;
  readonly #requeue: Listeners<[HealthCheck]>;
  readonly #recountWaiters = new Waiters();
  #settings = defaultSettings;
  #overQuota = new Map<string, HealthCheck>();
  /** Set while a recount is scheduled. */
  #cancelRecount: (() => void) | undefined;
  #lastRecountMs = 0;

  constructor(runtime: Runtime, namespacesWithChecks: NamespacesWithChecks) {
    this.#runtime = runtime;
    this.#namespacesWithChecks = namespacesWithChecks;
    this.#requeue = new Listeners(runtime.telemetry.log);
    this.#checks = this.#disposables.use(runtime.cache.watch(HealthCheck));
    this.#checks.addEventHandler((event) => this.#onEvent(event));
    this.#disposables.use(runtime.onScopeChange(() => this.#scheduleRecount()));
    this.#disposables.defer(() => this.#unscheduleRecount());
  }

  /** Enqueues a check that has not changed itself, when its tenant or the limits on it have. */
  readonly source: Source = ({ enqueue }) =>
    this.#requeue.add((check) => enqueue(check.metadata, { priority: 'low' }));

  get settings(): HealthSettings {
    return this.#settings;
  }

  setSettings(settings: HealthSettings): void {
    const before = this.#settings;
    this.#settings = settings;
    this.#recount();
    if (settings.minInterval === before.minInterval) return;
    for (const { checks } of this.#namespaces.values()) this.#requeueAll(checks.values());
  }

  /** It waits for a scheduled recount only if the tenant has, or had, too many checks. */
  async isOverQuota({ metadata }: HealthCheck): Promise<boolean> {
    const tenant = this.#runtime.tenantOf(metadata.namespace ?? '');
    const entries = this.#namespaces.values().filter((it) => it.tenant === tenant);
    const total = entries.reduce((sum, { checks }) => sum + checks.size, 0);
    if (total > this.#settings.maxChecksPerTenant || this.#overQuota.has(keyOf(metadata))) {
      await this.#recountWaiters.until(() => !this.#cancelRecount);
    }
    return this.#overQuota.has(keyOf(metadata));
  }

  /** Whether some of the tenant's checks have yet to be listed, so that its count may be too low. */
  isListing(tenant: string): boolean {
    return this.#checks
      .unsyncedStreams()
      .some(
        ({ namespace = '', state }) =>
          state === 'syncing' && this.#runtime.tenantOf(namespace) === tenant,
      );
  }

  [Symbol.dispose](): void {
    this.#disposables.dispose();
  }

  #onEvent({ type, object }: CacheEvent<HealthCheck>): void {
    if (type === 'update') return;
    const { namespace = '', name } = object.metadata;
    const known = this.#namespaces.get(namespace);
    const entry = known ?? { tenant: this.#runtime.tenantOf(namespace), checks: new Map() };
    if (type === 'add') entry.checks.set(name, object);
    else entry.checks.delete(name);
    if (entry.checks.size === 0) {
      this.#namespaces.delete(namespace);
      this.#namespacesWithChecks.removeNamespace(namespace);
    } else if (!known) {
      this.#namespaces.set(namespace, entry);
      this.#namespacesWithChecks.addNamespace(namespace);
    }
    this.#scheduleRecount();
  }

  #scheduleRecount(): void {
    // However many checks a tenant creates, recounting takes at most a twentieth of the time.
    const waitMs = Math.max(recountMs, 20 * this.#lastRecountMs);
    this.#cancelRecount ??= this.#runtime.telemetry.clock.after(waitMs, () => this.#recount());
  }

  #unscheduleRecount(): void {
    this.#cancelRecount?.();
    this.#cancelRecount = undefined;
    this.#recountWaiters.recheck();
  }

  #recount(): void {
    const { clock } = this.#runtime.telemetry;
    const startedAt = clock.now();
    for (const [namespace, entry] of this.#namespaces) {
      const tenant = this.#runtime.tenantOf(namespace);
      if (tenant !== entry.tenant) this.#requeueAll(entry.checks.values());
      entry.tenant = tenant;
    }
    const [before, after] = [this.#overQuota, new Map<string, HealthCheck>()];
    for (const entries of Map.groupBy(this.#namespaces.values(), (it) => it.tenant).values()) {
      const checks = entries.flatMap((entry) => [...entry.checks.values()]);
      for (const check of checksOverQuota(checks, this.#settings.maxChecksPerTenant)) {
        after.set(keyOf(check.metadata), check);
      }
    }
    this.#overQuota = after;
    for (const [key, check] of [...before, ...after]) {
      if (before.has(key) !== after.has(key)) this.#requeue.emit(check);
    }
    this.#lastRecountMs = clock.now() - startedAt;
    this.#unscheduleRecount();
  }

  #requeueAll(checks: Iterable<HealthCheck>): void {
    for (const check of checks) this.#requeue.emit(check);
  }
}
