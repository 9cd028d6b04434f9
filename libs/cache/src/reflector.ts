import { backoffMs, sleep } from '#base';
import {
  ApiError,
  ExpiredError,
  ForbiddenError,
  keyOf,
  UnknownKindError,
  type KubeClient,
  type KubeObject,
  type Resource,
  type SelectOptions,
} from 'coppice/kube';
import type { Telemetry } from 'coppice/telemetry';
import type { ListLimiter } from './list-limiter.ts';
import type { CacheCounters } from './metrics.ts';
import type { RestoreCheck } from './restore-check.ts';
import type { StreamState } from './state.ts';
import type { Store } from './store.ts';
import { versionPrecedes, versionReaches } from './version.ts';

/** What all reflectors of one kind have in common. */
export interface ReflectorHost<T extends KubeObject> {
  readonly client: KubeClient;
  readonly limiter: ListLimiter;
  readonly pageSize: number;
  readonly telemetry: Telemetry;
  readonly counters: CacheCounters;
  readonly store: Store<T>;
  readonly select: SelectOptions;
  readonly restoreCheck: RestoreCheck<T>;
  readonly prepare: (object: T) => T;
  /** The kind, for metrics. */
  readonly label: string;
  /** Whether the store already has all of `namespace`, from an earlier stream. */
  hasFromEarlierStream(namespace: string): boolean;
  stateChanged(reflector: Reflector<T>, previous: StreamState, resumed: boolean): void;
  versionChanged(namespace: string | undefined): void;
  /** Restarts every stream, the caller's included. */
  reportRestore(evidence: string): void;
}

/** A right just granted can take some milliseconds to be in effect, so retries begin at once. */
const backoff = { baseMs: 10, maxMs: 15_000 };
/** This many failures take about two seconds, after which the cause is unlikely to be temporary. */
const warnAfterFailures = 8;
/**
 * In an outage this long, etcd may have been restored and have passed our version again. If nothing
 * that we cache was undone, no check can show that, and a resumed watch would skip the new writes.
 */
const relistAfterOutageMs = 10_000;

/** Keeps one namespace of the store, or all of it, equal to the server: a list, then watches. */
export class Reflector<T extends KubeObject> {
  /** Missing for a stream of the whole cluster. */
  readonly namespace: string | undefined;
  state: StreamState = 'syncing';
  hasListed = false;
  /** The store reflects every change up to this resource version. */
  version = '';
  /** Whether its objects are from before a restore of etcd. */
  isOutdated = false;
  /** When it last stopped being `synced`, or began. */
  unsyncedSince: number;
  readonly #host: ReflectorHost<T>;
  readonly #resource: Resource;
  #stop = new AbortController();
  #mustList = true;
  /** Whether it has been `synced`, and can be again with no list, so that no event is missed. */
  #canResume = false;
  #failures = 0;
  /** When the server first could not be reached, if no watch has opened since. */
  #outageSince: number | undefined;
  #doubtsAtList = 0;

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

  /** Begins again with a list, and trusts no version from before. Its objects stay until then. */
  restart(): void {
    this.stop();
    this.#stop = new AbortController();
    [this.#mustList, this.#canResume, this.isOutdated] = [true, false, true];
    [this.version, this.#failures] = ['', 0];
    if (this.state !== 'forbidden') this.#setState('syncing');
    void this.#run();
  }

  async #run(): Promise<void> {
    const { signal } = this.#stop;
    const isOver = () => signal.aborted;
    let paged = true;
    while (!isOver()) {
      try {
        if (!this.#mustList) await this.#prepareToResume(signal);
        if (this.#mustList) await this.#listWhenAllowed(paged, signal);
        paged = true;
        await this.#watch(signal);
      } catch (error) {
        if (isOver()) return;
        // Pages that expired once may expire again. A list in one piece cannot.
        if (this.#mustList && error instanceof ExpiredError) paged = false;
        this.#fail(error);
      }
      if (this.#failures > 0)
        await sleep(this.#host.telemetry.clock, backoffMs(this.#failures, backoff), signal);
    }
  }

  async #prepareToResume(signal: AbortSignal): Promise<void> {
    const { restoreCheck, telemetry } = this.#host;
    await restoreCheck.beforeResume(this.#resource, this.namespace);
    signal.throwIfAborted();
    const outageMs = telemetry.clock.now() - (this.#outageSince ?? Infinity);
    if (outageMs >= relistAfterOutageMs || restoreCheck.doubts > this.#doubtsAtList)
      [this.#mustList, this.#canResume] = [true, false];
  }

  /** Every namespace depends on a list of the whole cluster, so it does not wait behind theirs. */
  #listWhenAllowed(paged: boolean, signal: AbortSignal): Promise<void> {
    const { limiter } = this.#host;
    const listed = limiter.run(this, this.#isNew(), () => this.#list(paged, signal));
    if (this.namespace === undefined) limiter.prioritize(this);
    return listed;
  }

  /** Whether its list goes first. One that has failed does so only while a grant may be on its way. */
  #isNew(): boolean {
    const awaitingGrant = this.state === 'forbidden' && this.#failures < warnAfterFailures;
    return !this.hasListed && (this.state === 'syncing' || awaitingGrant);
  }

  async #list(paged: boolean, signal: AbortSignal): Promise<void> {
    const host = this.#host;
    const { highest, doubts } = host.restoreCheck;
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
    const evidence = versionPrecedes(list.resourceVersion, highest)
      ? `a list is at version ${list.resourceVersion}, and the server was at ${highest}`
      : this.#findRolledBack(items);
    if (evidence) host.reportRestore(evidence);
    signal.throwIfAborted();

    host.counters.lists.inc({ kind: host.label, cause: this.hasListed ? 'relist' : 'first' });
    this.version = list.resourceVersion;
    this.#doubtsAtList = doubts;
    host.restoreCheck.sawVersion(this.version);
    for (const item of items) host.restoreCheck.sawWrite(item);
    host.store.replace(
      this.namespace,
      { items, version: this.version },
      (namespace) => !this.hasListed && !host.hasFromEarlierStream(namespace),
    );
    [this.hasListed, this.isOutdated] = [true, false];
    [this.#mustList, this.#outageSince] = [false, undefined];
    this.#setState('synced');
    host.versionChanged(this.namespace);
  }

  /** The store has every write up to its version. So one that old, which it lacks, has come back. */
  #findRolledBack(listed: T[]): string | undefined {
    const { store } = this.#host;
    const found = listed.find(({ metadata: { namespace = '', name, resourceVersion } }) => {
      if (!resourceVersion || !versionReaches(this.version, resourceVersion)) return false;
      return store.get(namespace, name)?.metadata.resourceVersion !== resourceVersion;
    });
    return found && `${keyOf(found.metadata)} is back at an earlier version`;
  }

  async #watch(signal: AbortSignal): Promise<void> {
    const host = this.#host;
    const { clock } = host.telemetry;
    let openedAt = Infinity;
    const events = host.client.watch<T>(this.#resource, {
      ...host.select,
      namespace: this.namespace,
      resourceVersion: this.version,
      signal,
      onOpen: () => {
        signal.throwIfAborted();
        openedAt = clock.now();
        this.#outageSince = undefined;
        this.#setState('synced');
      },
    });
    try {
      for await (const event of events) {
        signal.throwIfAborted();
        if (event.type === 'DELETED') host.store.delete(host.prepare(event.object));
        else if (event.type !== 'BOOKMARK') this.#put(host.prepare(event.object));
        this.version = event.object.metadata.resourceVersion ?? this.version;
        host.restoreCheck.sawVersion(this.version);
        this.#failures = 0;
        host.versionChanged(this.namespace);
      }
    } finally {
      if (clock.now() - openedAt >= 1000) this.#failures = 0;
    }
    // A server that ends each watch at once must not be asked in a tight loop.
    if (clock.now() - openedAt < 1000) this.#failures++;
  }

  #put(object: T): void {
    this.#host.restoreCheck.sawWrite(object);
    this.#host.store.put(object);
  }

  #fail(error: unknown): void {
    const { counters, label, restoreCheck, telemetry } = this.#host;
    this.#failures++;
    const tooNew =
      error instanceof ApiError &&
      error.details.causes?.some(({ reason }) => reason === 'ResourceVersionTooLarge');
    const expired = error instanceof ExpiredError || tooNew;
    const state = stateAfter(error);
    counters.errors.inc({ kind: label, cause: expired ? 'expired' : state });
    if (expired) [this.#mustList, this.#canResume] = [true, false];
    else if (state === 'disconnected') {
      this.#outageSince ??= telemetry.clock.now();
      restoreCheck.invalidate();
    }
    if (this.#failures === warnAfterFailures) {
      telemetry.log.warn(
        { err: error, namespace: this.namespace, state },
        'a watch keeps failing; still trying',
      );
    }
    // A first list whose pages expired is tried again in one piece, and is still `syncing`.
    if (expired && !this.hasListed) return;
    // Once a stream has settled, keys run on its objects. Outdated ones are worth a few more tries.
    if (this.isOutdated && state === 'disconnected' && this.#failures < warnAfterFailures) return;
    this.#setState(state);
  }

  #setState(state: StreamState): void {
    if (state === this.state || this.#stop.signal.aborted) return;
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
