import { backoffMs, sleep } from '#base';
import {
  describeKind,
  type KindRef,
  type KubeClient,
  type KubeObject,
  type Resource,
  type SelectOptions,
} from 'coppice/kube';
import type { Telemetry } from 'coppice/telemetry';
import type { CacheEvent } from './event.ts';
import type { ListGate } from './list-gate.ts';
import type { CacheCounters, Measured, Trouble } from './metrics.ts';
import { allNamespaces } from './namespaces.ts';
import type { WatchOptions } from './options.ts';
import { preparer } from './prepare.ts';
import { stateAfter, type Reflector, type ReflectorHost } from './reflector.ts';
import { CacheError, type StreamState } from './state.ts';
import { Store } from './store.ts';
import { Streams, type Wanted } from './streams.ts';
import { Waiters } from './waiters.ts';

/** What a cache gives each of its kinds. */
export interface CacheParts {
  readonly client: KubeClient;
  readonly gate: ListGate;
  readonly pageSize: number;
  readonly telemetry: Telemetry;
  readonly counters: CacheCounters;
  scope(): Wanted;
}

/**
 * Hears of a stream's new state. A stream of the whole cluster has no namespace. `resumed` is true
 * when it is `synced` again with no need for a list, so that handlers have missed nothing.
 */
export type StateListener = (
  namespace: string | undefined,
  state: StreamState,
  resumed: boolean,
) => void;

/** One kind across the scope: it finds the resource, runs its streams and holds its objects. */
export class KindCache<T extends KubeObject> implements ReflectorHost<T>, Measured {
  readonly client: KubeClient;
  readonly gate: ListGate;
  readonly pageSize: number;
  readonly telemetry: Telemetry;
  readonly counters: CacheCounters;
  readonly options: WatchOptions<T>;
  readonly select: SelectOptions;
  readonly prepare: (object: T) => T;
  readonly waiters: Waiters;
  readonly eventListeners = new Set<(event: CacheEvent<T>) => void>();
  readonly stateListeners = new Set<StateListener>();
  readonly store = new Store<T>((event) => {
    for (const listener of this.eventListeners) listener(event);
  });
  /** If set, only these of the cache's namespaces are watched. */
  narrowing: Set<string> | undefined;
  /** Known once discovery has answered. It is kept while the kind is missing. */
  resource: Resource | undefined;
  /** A kind's name may come from a tenant, so metrics carry it only once the server confirms it. */
  label = 'unknown';
  readonly #ref: KindRef<T>;
  readonly #scope: () => Wanted;
  readonly #stop = new AbortController();
  #streams: Streams<T> | undefined;
  /** The state of every namespace while there are no streams. */
  #idle: { state: StreamState; since: number };
  #misses = 0;

  constructor(parts: CacheParts, ref: KindRef<T>, options: WatchOptions<T>) {
    const log = parts.telemetry.log.child({ kind: describeKind(ref) });
    const { labelSelector, fieldSelector, metadataOnly } = options;
    ({
      client: this.client,
      gate: this.gate,
      pageSize: this.pageSize,
      counters: this.counters,
    } = parts);
    this.telemetry = { ...parts.telemetry, log };
    this.options = options;
    this.select = { labelSelector, fieldSelector, metadataOnly };
    this.prepare = preparer(options, log);
    this.waiters = new Waiters(parts.telemetry.clock);
    this.#ref = ref;
    this.#scope = () => parts.scope();
    this.#idle = { state: 'syncing', since: parts.telemetry.clock.now() };
    void this.#discover();
  }

  get ref(): KindRef<T> {
    return this.#ref;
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
      (scope === allNamespaces || scope.has(namespace)) && (this.narrowing?.has(namespace) ?? true)
    );
  }

  /** Follows a change of scope: of one namespace, or with none named, of any. */
  rescope(namespace?: string): void {
    if (namespace !== undefined && this.#streams) {
      this.#streams.toggle(namespace, this.covers(namespace));
    } else if (this.#streams) {
      const { narrowing } = this;
      this.#streams.set(
        narrowing ? new Set(narrowing.values().filter((it) => this.covers(it))) : this.#scope(),
      );
    } else {
      for (const held of this.store.namespaces()) if (!this.covers(held)) this.store.evict(held);
    }
    this.waiters.wake();
  }

  state(namespace: string | undefined): StreamState | undefined {
    if (!this.covers(namespace)) return undefined;
    if (!this.#streams) return this.#idle.state;
    const stream = this.#streams.of(namespace) ?? this.#streams.troubled.values().next().value;
    return stream?.state ?? 'synced';
  }

  /** The version that the stream of `namespace` has reached. */
  version(namespace: string | undefined): string | undefined {
    return this.#streams?.of(namespace)?.version;
  }

  troubles(): Trouble[] {
    const now = this.telemetry.clock.now();
    if (!this.#streams)
      return [{ namespace: undefined, state: this.#idle.state, forMs: now - this.#idle.since }];
    return [...this.#streams.troubled].map(({ namespace, state, troubledSince }) => ({
      namespace,
      state,
      forMs: now - troubledSince,
    }));
  }

  /** Whether a first list, of `namespace` or of any, has neither come nor failed. */
  syncing(namespace: string | undefined): boolean {
    if (namespace !== undefined || !this.#streams) return this.state(namespace) === 'syncing';
    return this.#streams.troubled.values().some(({ state }) => state === 'syncing');
  }

  /** Why `namespace`, or one of all, cannot be read. */
  obstacle(namespace: string | undefined): [CacheError['reason'], string | undefined] | undefined {
    if (!this.covers(namespace)) return ['out-of-scope', namespace];
    if (!this.#streams)
      return [this.#idle.state === 'kind-missing' ? 'kind-missing' : 'not-synced', namespace];
    const own = this.#streams.of(namespace);
    for (const stream of own ? [own] : this.#streams.troubled) {
      const where = namespace ?? stream.namespace;
      if (stream.state === 'forbidden') return ['forbidden', where];
      if (!stream.filled && !(where && this.carries(where))) return ['not-synced', where];
    }
    return undefined;
  }

  assertReadable(namespace: string | undefined): void {
    const obstacle = this.obstacle(namespace);
    if (obstacle) throw new CacheError(obstacle[0], describeKind(this.#ref), obstacle[1]);
  }

  carries(namespace: string): boolean {
    return this.#streams?.carried.has(namespace) ?? false;
  }

  stateChanged(reflector: Reflector<T>, resumed: boolean): void {
    if (reflector.state === 'kind-missing') {
      // One search for the kind stands in for every namespace's retries.
      this.#streams?.stopAll();
      this.#streams = undefined;
      this.#missed('kind-missing');
      void this.#discover();
      return;
    }
    if (reflector.state === 'synced') this.#misses = 0;
    this.#streams?.noteState(reflector);
    this.#announce(reflector.namespace, reflector.state, resumed);
  }

  advanced(): void {
    this.waiters.wake();
  }

  stop(): void {
    this.#stop.abort();
    this.#streams?.stopAll();
    this.waiters.wake();
  }

  async #discover(): Promise<void> {
    const { signal } = this.#stop;
    const { clock, log } = this.telemetry;
    for (;;) {
      if (this.#misses > 0)
        await sleep(clock, backoffMs(this.#misses, { baseMs: 50, maxMs: 5_000 }), signal);
      if (this.stopped) return;
      try {
        this.#begin(await this.client.discovery.resolve(this.#ref));
        return;
      } catch (err) {
        if (this.#misses === 6) log.warn({ err }, 'cannot find the kind; still trying');
        this.#missed(stateAfter(err));
      }
    }
  }

  #begin(resource: Resource): void {
    if (this.stopped) return;
    if (this.resource && this.resource.namespaced !== resource.namespaced) this.store.evict();
    this.resource = resource;
    this.label = describeKind({ group: resource.group, resource: resource.resource });
    this.#streams = new Streams(this, resource);
    this.rescope();
  }

  #missed(state: StreamState): void {
    const changed = this.#misses++ === 0 || state !== this.#idle.state;
    if (!changed) return;
    this.#idle = { state, since: this.telemetry.clock.now() };
    this.#announce(undefined, state);
  }

  #announce(namespace: string | undefined, state: StreamState, resumed = false): void {
    for (const listener of this.stateListeners) listener(namespace, state, resumed);
    this.waiters.wake();
  }
}
