import { backoffMs, sleep } from '#base';
import {
  ApiError,
  ExpiredError,
  ForbiddenError,
  UnknownKindError,
  type KubeClient,
  type KubeObject,
  type Resource,
  type SelectOptions,
} from 'coppice/kube';
import type { Telemetry } from 'coppice/telemetry';
import type { ListLimiter } from './list-limiter.ts';
import type { CacheCounters } from './metrics.ts';
import type { StreamState } from './state.ts';
import type { Store } from './store.ts';

/** What all reflectors of one kind have in common. */
export interface ReflectorHost<T extends KubeObject> {
  readonly client: KubeClient;
  readonly limiter: ListLimiter;
  readonly pageSize: number;
  readonly telemetry: Telemetry;
  readonly counters: CacheCounters;
  readonly store: Store<T>;
  readonly select: SelectOptions;
  readonly prepare: (object: T) => T;
  /** The kind, for metrics. */
  readonly label: string;
  /** Whether the store already has all of `namespace`, from an earlier stream. */
  hasFromEarlierStream(namespace: string): boolean;
  stateChanged(reflector: Reflector<T>, previous: StreamState, resumed: boolean): void;
  versionChanged(namespace: string | undefined): void;
}

/** A right just granted can take some milliseconds to be in effect, so retries begin at once. */
const backoff = { baseMs: 10, maxMs: 15_000 };
/** This many failures take about two seconds, after which the cause is unlikely to be temporary. */
const warnAfterFailures = 8;

/** Keeps one namespace of the store, or all of it, equal to the server: a list, then watches. */
export class Reflector<T extends KubeObject> {
  /** Missing for a stream of the whole cluster. */
  readonly namespace: string | undefined;
  state: StreamState = 'syncing';
  hasListed = false;
  /** The store reflects every change up to this resource version. */
  version = '';
  /** When it last stopped being `synced`, or began. */
  unsyncedSince: number;
  readonly #host: ReflectorHost<T>;
  readonly #resource: Resource;
  readonly #stop = new AbortController();
  #mustList = true;
  /** Whether it has been `synced`, and can be again with no list, so that no event is missed. */
  #canResume = false;
  #failures = 0;

  constructor(host: ReflectorHost<T>, resource: Resource, namespace: string | undefined) {
    this.#host = host;
    this.#resource = resource;
    this.namespace = namespace;
    this.unsyncedSince = host.telemetry.clock.now();
    void this.#run();
  }

  /** From this call on it never touches the store. */
  stop(): void {
    this.#stop.abort('stopped');
  }

  async #run(): Promise<void> {
    const { signal } = this.#stop;
    let paged = true;
    while (!this.#stopped()) {
      try {
        if (this.#mustList) await this.#listWhenAllowed(paged);
        paged = true;
        await this.#watch();
      } catch (error) {
        if (this.#stopped()) return;
        // Pages that expired once may expire again. A list in one piece cannot.
        if (this.#mustList && error instanceof ExpiredError) paged = false;
        this.#fail(error);
      }
      if (this.#failures > 0)
        await sleep(this.#host.telemetry.clock, backoffMs(this.#failures, backoff), signal);
    }
  }

  #stopped(): boolean {
    return this.#stop.signal.aborted;
  }

  /** Every namespace depends on a list of the whole cluster, so it does not wait behind theirs. */
  #listWhenAllowed(paged: boolean): Promise<void> {
    const { limiter } = this.#host;
    const listed = limiter.run(this, this.#isNew(), () => this.#list(paged));
    if (this.namespace === undefined) limiter.prioritize(this);
    return listed;
  }

  /** Whether its list goes first. One that has failed does so only while a grant may be on its way. */
  #isNew(): boolean {
    const awaitingGrant = this.state === 'forbidden' && this.#failures < warnAfterFailures;
    return !this.hasListed && (this.state === 'syncing' || awaitingGrant);
  }

  async #list(paged: boolean): Promise<void> {
    const host = this.#host;
    const { signal } = this.#stop;
    const options = {
      ...host.select,
      namespace: this.namespace,
      pageSize: paged ? host.pageSize : 0,
      signal,
    };
    const items: T[] = [];
    const keep = (item: T) => items.push(host.prepare(item));
    const list = await host.client.listEach<T>(this.#resource, options, keep);
    signal.throwIfAborted();
    host.counters.lists.inc({ kind: host.label, cause: this.hasListed ? 'relist' : 'first' });
    this.version = list.resourceVersion;
    host.store.replace(
      this.namespace,
      { items, version: this.version },
      (namespace) => !this.hasListed && !host.hasFromEarlierStream(namespace),
    );
    this.hasListed = true;
    this.#mustList = false;
    this.#setState('synced');
    host.versionChanged(this.namespace);
  }

  async #watch(): Promise<void> {
    const host = this.#host;
    const { clock } = host.telemetry;
    const { signal } = this.#stop;
    let openedAt = Infinity;
    const events = host.client.watch<T>(this.#resource, {
      ...host.select,
      namespace: this.namespace,
      resourceVersion: this.version,
      signal,
      onOpen: () => {
        openedAt = clock.now();
        this.#setState('synced');
      },
    });
    try {
      for await (const event of events) {
        signal.throwIfAborted();
        if (event.type === 'DELETED') host.store.delete(host.prepare(event.object));
        else if (event.type !== 'BOOKMARK') host.store.put(host.prepare(event.object));
        this.version = event.object.metadata.resourceVersion ?? this.version;
        this.#failures = 0;
        host.versionChanged(this.namespace);
      }
    } finally {
      if (clock.now() - openedAt >= 1000) this.#failures = 0;
    }
    // A server that ends each watch at once must not be asked in a tight loop.
    if (clock.now() - openedAt < 1000) this.#failures++;
  }

  #fail(error: unknown): void {
    const { counters, label, telemetry } = this.#host;
    this.#failures++;
    const tooNew =
      error instanceof ApiError &&
      error.details.causes?.some(({ reason }) => reason === 'ResourceVersionTooLarge');
    const expired = error instanceof ExpiredError || tooNew;
    const state = stateAfter(error);
    counters.errors.inc({ kind: label, cause: expired ? 'expired' : state });
    if (expired) [this.#mustList, this.#canResume] = [true, false];
    if (this.#failures === warnAfterFailures) {
      telemetry.log.warn(
        { err: error, namespace: this.namespace, state },
        'a watch keeps failing; still trying',
      );
    }
    // A first list whose pages expired is tried again in one piece, and is still `syncing`.
    if (!expired || this.hasListed) this.#setState(state);
  }

  #setState(state: StreamState): void {
    if (state === this.state || this.#stopped()) return;
    if (this.state === 'synced') this.unsyncedSince = this.#host.telemetry.clock.now();
    const previous = this.state;
    this.state = state;
    const resumed = state === 'synced' && this.#canResume;
    if (state !== 'disconnected') this.#canResume = state === 'synced';
    this.#host.stateChanged(this, previous, resumed);
  }
}

export function stateAfter(error: unknown): StreamState {
  if (error instanceof UnknownKindError) return 'kind-missing';
  return error instanceof ForbiddenError ? 'forbidden' : 'disconnected';
}
