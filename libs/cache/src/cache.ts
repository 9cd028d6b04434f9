import { ByteBudget, Listeners } from '#base';
import {
  describeKind,
  formatSelector,
  type KindRef,
  type KubeObject,
  type Resource,
  type Unstructured,
} from 'coppice/kube';
import { createTelemetry } from 'coppice/telemetry';
import { Informer } from './informer.ts';
import { KindCache, type Parking, type SharedByKinds } from './kind-cache.ts';
import { ListLimiter } from './list-limiter.ts';
import { cacheCounters, cacheGauges } from './metrics.ts';
import { allNamespaces, checkedName, checkedNames, type Namespaces } from './namespaces.ts';
import type { CacheOptions, WatchOptions } from './options.ts';
import { Outage } from './outage.ts';
import { Restores } from './restores.ts';
import { undivided } from './shard.ts';

/** One set of watches, and the informers that share it. */
interface SharedKind {
  /** Equal for informers that can share watches. One with its own namespaces or client has none. */
  signature: string | undefined;
  kind: KindCache<KubeObject>;
  informers: Set<Informer<KubeObject>>;
}

/**
 * Keeps objects of any kinds, in a set of namespaces, equal to the server's. Kinds and namespaces
 * can be added and removed at any time, and a change touches no other. No call blocks.
 */
export class Cache implements AsyncDisposable {
  readonly #parts: SharedByKinds;
  readonly #kinds = new Set<SharedKind>();
  readonly #gauges: Disposable;
  readonly #restores: Restores;
  #scope: typeof allNamespaces | Set<string> = new Set();
  #closed = false;
  /** Collects the kinds watched during `kindsWatchedBy`. */
  #recording: Set<WatchedKind> | undefined;

  /** Throws `TypeError` for an invalid namespace name, and `RangeError` for a limit below 1. */
  constructor({
    client,
    namespaces = [],
    listConcurrency = 16,
    pageSize = 500,
    ...options
  }: CacheOptions) {
    if (!(listConcurrency >= 1)) throw new RangeError('listConcurrency must be at least 1');
    const telemetry = createTelemetry(options.telemetry);
    const counters = cacheCounters(telemetry.metrics);
    this.#parts = {
      client,
      pageSize,
      telemetry,
      counters,
      budget: new ByteBudget(options),
      parkable: options.parkable ?? true,
      parkingListeners: new Listeners(telemetry.log),
      outage: new Outage(client, telemetry),
      shard: options.shard ?? undivided((tenant) => this.#namespacesOf(tenant, options.tenantOf)),
      limiter: new ListLimiter(listConcurrency, telemetry.clock),
      scope: () => this.#scope,
      reportRestore: (kind, evidence) => this.#restores.report(kind, evidence),
    };
    this.setNamespaces(namespaces);
    this.#restores = new Restores(client, telemetry, () => {
      for (const { kind } of this.#kinds) kind.restart();
    });
    this.#gauges = cacheGauges(telemetry.metrics, () =>
      this.#kinds.values().map(({ kind }) => kind),
    );
  }

  /** A copy of the scope. */
  get namespaces(): typeof allNamespaces | string[] {
    return this.#scope === allNamespaces ? allNamespaces : [...this.#scope];
  }

  /** Whether `namespace` is in the scope. */
  covers(namespace: string): boolean {
    return this.#scope === allNamespaces || this.#scope.has(namespace);
  }

  /**
   * Whether `namespace` is in a sharded operator's scope, and cached by another replica. It tells an
   * `evict` that is a handover from one that is a departure from the scope.
   */
  isElsewhere(namespace: string): boolean {
    return this.#parts.shard.isElsewhere(namespace);
  }

  /** @internal */
  get isDivided(): boolean {
    return this.#parts.shard.isDivided();
  }

  /** Objects of the namespaces that leave are evicted. An invalid name throws, and changes nothing. */
  setNamespaces(namespaces: Namespaces): void {
    const before = this.#scope;
    this.#scope = namespaces === allNamespaces ? allNamespaces : checkedNames(namespaces);
    const after = this.#scope;
    if (before === allNamespaces || after === allNamespaces) this.#rescope();
    else for (const namespace of before.symmetricDifference(after)) this.#rescope(namespace);
  }

  /** Throws `TypeError` for an invalid name. */
  addNamespace(namespace: string): void {
    if (this.covers(checkedName(namespace)) || this.#scope === allNamespaces) return;
    this.#scope.add(namespace);
    this.#rescope(namespace);
  }

  /** Evicts the namespace's objects. Throws `TypeError` if the scope is the whole cluster. */
  removeNamespace(namespace: string): void {
    if (this.#scope === allNamespaces) {
      throw new TypeError(
        `cannot take "${namespace}" out of the whole cluster; call setNamespaces`,
      );
    }
    if (this.#scope.delete(namespace)) this.#rescope(namespace);
  }

  /**
   * Starts watching a kind, which need not exist yet. Calls that spell the kind and its options
   * alike share one set of watches, which ends when the last of their informers is disposed of.
   * Throws if the cache is closed.
   */
  watch<T extends KubeObject = Unstructured>(
    ref: KindRef<T>,
    options: WatchOptions<T> = {},
  ): Informer<T> {
    if (this.#closed) throw new Error(`cannot watch ${describeKind(ref)}: the cache is closed`);
    const {
      labelSelector = '',
      fieldSelector = '',
      metadataOnly = false,
      keepManagedFields = false,
      parkable = this.#parts.parkable,
    } = options;
    const onlyNamespaces = options.namespaces && checkedNames(options.namespaces);
    const spelling = [
      describeKind(ref),
      formatSelector(labelSelector),
      fieldSelector,
      metadataOnly,
      keepManagedFields,
      parkable,
    ];
    const signature = onlyNamespaces || options.client ? undefined : JSON.stringify(spelling);
    const shared = this.#kinds
      .values()
      .find(
        (it) =>
          signature &&
          it.signature === signature &&
          it.kind.options.transform === options.transform,
      );
    // The signature ties an entry to its type, which the compiler cannot see.
    const kind =
      (shared?.kind as KindCache<T> | undefined) ?? new KindCache(this.#parts, ref, options);
    kind.onlyNamespaces = onlyNamespaces;
    kind.alsoKeep(options.keepWhole);
    const entry = shared ?? ({ signature, kind, informers: new Set() } as unknown as SharedKind);
    const informer = new Informer(kind, options.resyncMs, () => {
      entry.informers.delete(untyped);
      if (entry.informers.size > 0) return;
      this.#kinds.delete(entry);
      kind.stop();
    });
    const untyped = informer as unknown as Informer<KubeObject>;
    entry.informers.add(untyped);
    this.#kinds.add(entry);
    this.#recording?.add(entry.kind);
    return informer;
  }

  /**
   * An informer that is already open, if there is one with every object of `resource` in `namespace`,
   * whole or at least its metadata. Read from it at once; it is not yours to keep or dispose of.
   *
   * @internal
   */
  readerFor(
    resource: Resource,
    { namespace, metadataOnly }: { namespace?: string; metadataOnly?: boolean },
  ): Reader | undefined {
    for (const { kind, informers } of this.#kinds) {
      const { labelSelector, fieldSelector, transform } = kind.options;
      const same =
        kind.resource?.apiVersion === resource.apiVersion && kind.resource.kind === resource.kind;
      const whole =
        !labelSelector &&
        !fieldSelector &&
        !transform &&
        (metadataOnly === true || !kind.options.metadataOnly);
      const covered = namespace === undefined ? !kind.onlyNamespaces : kind.covers(namespace);
      if (same && whole && covered) return informers.values().next().value;
    }
    return undefined;
  }

  /** @internal */
  watchedKinds(): WatchedKind[] {
    return Array.from(this.#kinds, ({ kind }) => kind);
  }

  /**
   * Calls `open`, and gives the kinds for which it called `watch` before it returned.
   *
   * @internal
   */
  kindsWatchedBy(open: () => void): ReadonlySet<WatchedKind> {
    const kinds = (this.#recording = new Set<WatchedKind>());
    try {
      open();
      return kinds;
    } finally {
      this.#recording = undefined;
    }
  }

  /**
   * Waits until every kind watched now has synced, or failed to, in every namespace. Rejects if
   * `signal` aborts.
   */
  async settled(signal?: AbortSignal): Promise<void> {
    for (const { kind } of [...this.#kinds]) {
      await kind.waiters.until(undefined, () => !kind.syncing(undefined), { signal });
    }
  }

  /**
   * Calls `listener` when resource versions have gone backwards, as they do when etcd is restored:
   * drop whatever you remember of versions and of your own writes. Every stream is `syncing` by then.
   * Reads give the old objects until its list comes, and handlers then get what differs.
   */
  onRestore(listener: () => void): Disposable {
    return this.#restores.listeners.add(listener);
  }

  /** Calls `listener` each time that a kind is parked in a namespace. Its state shows when that ends. */
  onParked(listener: (parking: Parking) => void): Disposable {
    return this.#parts.parkingListeners.add(listener);
  }

  /** Ends every watch. Handlers get no more events, and no evictions. */
  [Symbol.asyncDispose](): Promise<void> {
    this.#closed = true;
    for (const { informers } of this.#kinds)
      for (const informer of informers) informer[Symbol.dispose]();
    this.#gauges[Symbol.dispose]();
    this.#restores[Symbol.dispose]();
    this.#parts.outage[Symbol.dispose]();
    return Promise.resolve();
  }

  #rescope(namespace?: string): void {
    for (const { kind } of this.#kinds) kind.rescope(namespace);
  }

  /** Of the whole cluster, only the namespaces that have an object are known, and the tenant's own. */
  #namespacesOf(tenant: string, tenantOf?: (namespace: string) => string): string[] {
    if (!tenantOf) return this.covers(tenant) ? [tenant] : [];
    if (this.#scope !== allNamespaces)
      return [...this.#scope].filter((it) => tenantOf(it) === tenant);
    const known = new Set(this.#kinds.values().flatMap(({ kind }) => kind.store.namespaces()));
    return [...known.add(tenant)].filter((it) => it !== '' && tenantOf(it) === tenant);
  }
}

export type Reader = Pick<Informer<KubeObject>, 'get' | 'getFresh' | 'listFresh'>;

/**
 * What a controller's barrier needs of one set of watches.
 *
 * @internal
 */
export type WatchedKind = Pick<
  KindCache<KubeObject>,
  | 'resource'
  | 'selectorId'
  | 'indexCount'
  | 'isStarting'
  | 'isRecovering'
  | 'isAheadOfServer'
  | 'onlyNamespaces'
  | 'relistListeners'
  | 'waiters'
  | 'store'
  | 'covers'
  | 'state'
  | 'syncing'
  | 'hasVersion'
  | 'waitForVersion'
  | 'prioritize'
>;
