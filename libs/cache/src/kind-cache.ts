import { hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { Listeners, type ByteBudget, type Excess, type WaitLimits } from '#base';
import {
  describeKind,
  formatSelector,
  groupResourceOf,
  type KindRef,
  type KubeClient,
  type KubeObject,
  type Resource,
  type SelectOptions,
} from 'coppice/kube';
import type { Telemetry } from 'coppice/telemetry';
import type { CacheEvent } from './event.ts';
import { KindDiscovery } from './kind-discovery.ts';
import type { ListLimiter } from './list-limiter.ts';
import type { CacheCounters, KindStats, UnsyncedStream } from './metrics.ts';
import { NamespaceWaiters } from './namespace-waiters.ts';
import { allNamespaces } from './namespaces.ts';
import type { WatchOptions } from './options.ts';
import type { Outage } from './outage.ts';
import { keptBytesOf, preparer } from './prepare.ts';
import type { Reflector, ReflectorHost } from './reflector.ts';
import { RestoreCheck } from './restore-check.ts';
import type { Shard } from './shard.ts';
import type { StreamState } from './state.ts';
import { Store } from './store.ts';
import { Streams, type NamespaceSet } from './streams.ts';
import { isStub, stubOf, type KeepWhole } from './stub.ts';
import { Usage } from './usage.ts';
import { versionPrecedes, versionReaches } from './version.ts';

/** One kind in one namespace, which has been parked. */
export interface Parking extends Excess {
  readonly namespace: string;
  /** As kubectl takes it: `deployments.apps`. */
  readonly kind: string;
}

/** What a cache gives each of its kinds. */
export interface SharedByKinds {
  readonly client: KubeClient;
  readonly limiter: ListLimiter;
  readonly pageSize: number;
  readonly telemetry: Telemetry;
  readonly counters: CacheCounters;
  /** @internal */
  readonly shard: Shard;
  readonly budget: ByteBudget;
  readonly parkable: boolean;
  readonly parkingListeners: Listeners<[Parking]>;
  readonly outage: Outage;
  scope(): NamespaceSet;
  reportRestore(kind: string, evidence: string): void;
}

/**
 * Is called with a stream's new state. A stream of the whole cluster has no namespace. `resumed` is true
 * when it is `synced` again with no need for a list, so that handlers have missed nothing.
 */
export type StateListener = (
  namespace: string | undefined,
  state: StreamState,
  resumed: boolean,
) => void;

/** One kind across the scope: it runs its streams and keeps its objects. */
export class KindCache<T extends KubeObject> implements ReflectorHost<T>, KindStats {
  readonly client: KubeClient;
  readonly limiter: ListLimiter;
  readonly pageSize: number;
  readonly telemetry: Telemetry;
  readonly counters: CacheCounters;
  /** @internal */
  readonly shard: Shard;
  readonly options: WatchOptions<T>;
  readonly select: SelectOptions;
  readonly prepare: (object: T) => T;
  readonly restoreCheck: RestoreCheck<T>;
  readonly reportRestore: (evidence: string) => void;
  /** Equal for watches with equal selectors, and empty for one with none. */
  readonly selectorId: string;
  readonly waiters: NamespaceWaiters;
  readonly eventListeners: Listeners<[CacheEvent<T>]>;
  readonly stateListeners: Listeners<Parameters<StateListener>>;
  /**
   * Are told when a namespace, or all, is listed after a failure. An object that was created and
   * deleted in the meantime has caused no event.
   */
  readonly relistListeners: Listeners<[namespace: string | undefined]>;
  readonly outage: Outage;
  readonly usage: Usage;
  readonly store: Store<T>;
  expiredBefore = '';
  indexCount = 0;
  /** True until the first moment at which every namespace has settled. */
  isStarting = true;
  /** True from a restore of etcd until every namespace has settled again. */
  isRecovering = false;
  /** If set, only these of the cache's namespaces are watched. */
  onlyNamespaces: Set<string> | undefined;
  /** Known once discovery has answered. It is kept while the kind is missing. */
  resource: Resource | undefined;
  /** A kind's name may come from a tenant, so metrics carry it only once the server confirms it. */
  label = 'unknown';
  readonly #ref: KindRef<T>;
  readonly #scope: () => NamespaceSet;
  readonly #stop = new AbortController();
  readonly #parkingListeners: Listeners<[Parking]>;
  /** What its informers, past and present, need whole. One that needs everything adds `undefined`. */
  readonly #needs = new Set<KeepWhole | undefined>();
  readonly #discovery: KindDiscovery;
  #streams: Streams<T> | undefined;

  constructor(parts: SharedByKinds, ref: KindRef<T>, options: WatchOptions<T>) {
    const log = parts.telemetry.log.child({ kind: describeKind(ref) });
    const { labelSelector, fieldSelector, metadataOnly } = options;
    ({
      limiter: this.limiter,
      pageSize: this.pageSize,
      counters: this.counters,
      shard: this.shard,
      outage: this.outage,
    } = parts);
    this.client = options.client ?? parts.client;
    this.telemetry = { ...parts.telemetry, log };
    this.options = options;
    this.#parkingListeners = parts.parkingListeners;
    const budget = (options.parkable ?? parts.parkable) ? parts.budget : undefined;
    this.usage = new Usage(budget, (namespace, excess) => this.#park(namespace, excess));
    this.store = new Store((event) => this.eventListeners.emit(event), this.usage);
    this.select = { labelSelector, fieldSelector, metadataOnly };
    this.prepare = preparer(options, parts.client.fieldManager, log);
    this.reportRestore = (evidence) => parts.reportRestore(this.label, evidence);
    this.restoreCheck = new RestoreCheck({
      client: parts.client,
      clock: parts.telemetry.clock,
      select: this.select,
      // A transform need not give the same result twice.
      matches: (found, kept) =>
        Boolean(options.transform) || isStub(kept) || isDeepStrictEqual(this.prepare(found), kept),
      signal: this.#stop.signal,
      onRestore: this.reportRestore,
    });
    const selectors = [formatSelector(labelSelector ?? ''), fieldSelector ?? ''];
    this.selectorId = selectors.some(Boolean)
      ? hash('sha256', selectors.join('\n')).slice(0, 8)
      : '';
    this.waiters = new NamespaceWaiters(parts.telemetry.clock);
    this.eventListeners = new Listeners(log);
    this.stateListeners = new Listeners(log);
    this.relistListeners = new Listeners(log);
    this.#ref = ref;
    this.#scope = () => parts.scope();
    this.#discovery = new KindDiscovery({
      resolve: () => parts.client.discovery.resolve(ref),
      telemetry: this.telemetry,
      signal: this.#stop.signal,
      onFound: (resource) => this.#begin(resource),
      onState: (state) => this.#announce(undefined, state),
    });
  }

  get ref(): KindRef<T> {
    return this.#ref;
  }

  /** There are none until the resource is known. */
  get streams(): Streams<T> | undefined {
    return this.#streams;
  }

  get stopped(): boolean {
    return this.#stop.signal.aborted;
  }

  get objectCount(): number {
    return this.store.size;
  }

  get streamCount(): number {
    return this.#streams?.size ?? 0;
  }

  covers(namespace: string | undefined): boolean {
    if (this.stopped) return false;
    if (namespace === undefined || this.resource?.namespaced === false) return true;
    const scope = this.#scope();
    return (
      (scope === allNamespaces || scope.has(namespace)) &&
      (this.onlyNamespaces?.has(namespace) ?? true)
    );
  }

  /** Adds what a new informer needs. Where that may have become a stub, the namespace is listed anew. */
  alsoKeep(keepWhole: KeepWhole | undefined): void {
    if (this.#needs.has(undefined) || this.#needs.has(keepWhole)) return;
    this.#needs.add(keepWhole);
    const stubs = this.store.list().filter(isStub);
    this.#streams?.relistStubs(new Set(stubs.map(({ metadata }) => metadata.namespace)));
    this.store.evict(undefined, isStub);
  }

  trim(object: T, wasParked: boolean): T {
    if (this.#needs.has(undefined)) return object;
    const usage = { bytes: () => keptBytesOf(object), wasParked };
    return this.#needs.values().some((keep) => keep?.(object, usage)) ? object : stubOf(object);
  }

  /** Follows a change of scope: of one namespace, or with none named, of any. */
  rescope(namespace?: string): void {
    if (namespace !== undefined && this.#streams) {
      this.#streams.toggle(namespace, this.covers(namespace));
    } else if (this.#streams) {
      const { onlyNamespaces } = this;
      this.#streams.set(
        onlyNamespaces
          ? new Set(onlyNamespaces.values().filter((it) => this.covers(it)))
          : this.#scope(),
      );
    } else {
      for (const name of this.store.namespaces()) if (!this.covers(name)) this.store.evict(name);
    }
    this.#recheck(namespace);
  }

  state(namespace: string | undefined): StreamState | undefined {
    if (!this.covers(namespace)) return undefined;
    if (!this.#streams) return this.#discovery.state;
    const [stream] = this.#streams.bearingOn(namespace);
    return stream?.state ?? 'synced';
  }

  /** The version that the stream of `namespace` has reached. It is empty before the first list. */
  version(namespace: string | undefined): string {
    return this.#streams?.of(namespace)?.version ?? '';
  }

  /** Whether the objects of `namespace` reflect every change up to `version`. */
  hasVersion(namespace: string | undefined, version: string): boolean {
    if (namespace === undefined && this.#streams?.isSplitBehind()) return false;
    return versionReaches(this.version(namespace), version);
  }

  /** Resolves with `hasVersion` once that is true, the namespace is not covered, or time is up. */
  async waitForVersion(
    namespace: string | undefined,
    version: string,
    limits: WaitLimits,
  ): Promise<boolean> {
    const isOver = () => !this.covers(namespace) || this.hasVersion(namespace, version);
    await this.waiters.until(namespace, isOver, limits);
    return this.hasVersion(namespace, version);
  }

  /** Whether the server itself has not reached `version`, which is then from before a restore. */
  async isAheadOfServer(namespace: string | undefined, version: string): Promise<boolean> {
    if (!this.resource) return false;
    const current = await this.restoreCheck.currentVersion(this.resource, namespace);
    return versionPrecedes(current, version);
  }

  /** Whether objects of `namespace`, or of any, are from before a restore of etcd. */
  isOutdated(namespace: string | undefined): boolean {
    const own = this.#streams?.of(namespace);
    return own?.isOutdated ?? this.#streams?.unsynced.values().some((it) => it.isOutdated) ?? false;
  }

  /** Lists every namespace again, after a restore of etcd. */
  restart(): void {
    this.restoreCheck.reset();
    this.expiredBefore = '';
    this.#streams?.restartAll();
    this.isRecovering = this.syncing(undefined);
  }

  /** Moves the list of `namespace`, if it is waiting, ahead of the others. */
  prioritize(namespace: string): void {
    const stream = this.#streams?.of(namespace);
    if (stream && stream.state !== 'synced') this.limiter.prioritize(stream);
  }

  unsyncedStreams(): UnsyncedStream[] {
    const now = this.telemetry.clock.now();
    if (!this.#streams)
      return [
        { namespace: undefined, state: this.#discovery.state, forMs: now - this.#discovery.since },
      ];
    return [...this.#streams.unsynced].map(({ namespace, state, unsyncedSince }) => ({
      namespace,
      state,
      forMs: now - unsyncedSince,
    }));
  }

  /** Whether a first list, of `namespace` or of any, has neither come nor failed. */
  syncing(namespace: string | undefined): boolean {
    if (namespace !== undefined || !this.#streams) return this.state(namespace) === 'syncing';
    return this.#streams.unsynced.values().some(({ state }) => state === 'syncing');
  }

  hasFromEarlierStream(namespace: string): boolean {
    return this.#streams?.fromEarlierStream.has(namespace) ?? false;
  }

  isSplitOff(namespace: string, version?: string): boolean {
    return this.#streams?.isSplitOff(namespace, version) ?? false;
  }

  clusterListed(version: string): void {
    this.#streams?.noteClusterList(version);
  }

  stateChanged(reflector: Reflector<T>, previous: StreamState, resumed: boolean): void {
    if (reflector.state === 'kind-missing') {
      // One discovery loop replaces every namespace's own retries.
      this.#streams?.stopAll();
      this.#streams = undefined;
      this.#discovery.findAgain();
      return;
    }
    if (reflector.state === 'synced') this.#discovery.confirm();
    this.#streams?.noteState(reflector);
    this.#announce(reflector.namespace, reflector.state, resumed);
    if (reflector.state === 'synced' && previous !== 'syncing' && !resumed)
      this.relistListeners.emit(reflector.namespace);
  }

  versionChanged(namespace: string | undefined): void {
    if (namespace === undefined) this.#streams?.rejoin();
    this.waiters.recheck(namespace);
  }

  stop(): void {
    this.#stop.abort();
    this.#streams?.stopAll();
    this.usage[Symbol.dispose]();
    this.isStarting = this.isRecovering = false;
    this.waiters.recheck();
  }

  #park(namespace: string, excess: Excess): void {
    this.telemetry.log.warn(
      { namespace, ...excess },
      "parking a namespace, since its tenant's objects take too much memory",
    );
    this.#streams?.park(namespace);
    this.store.evict(namespace);
    this.#parkingListeners.emit({ ...excess, namespace, kind: this.label });
  }

  #begin(resource: Resource): void {
    if (this.resource && this.resource.namespaced !== resource.namespaced) this.store.evict();
    this.resource = resource;
    this.label = groupResourceOf(resource);
    this.#streams = new Streams(this, resource);
    this.rescope();
    if (this.#discovery.state !== 'syncing') this.relistListeners.emit(undefined);
  }

  #announce(namespace: string | undefined, state: StreamState, resumed = false): void {
    this.stateListeners.emit(namespace, state, resumed);
    this.#recheck(namespace);
  }

  #recheck(namespace: string | undefined): void {
    this.isStarting &&= this.syncing(undefined);
    this.isRecovering &&= this.syncing(undefined);
    this.waiters.recheck(namespace);
  }
}
