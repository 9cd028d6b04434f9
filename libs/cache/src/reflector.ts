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
import { ListWatch } from './list-watch.ts';
import type { CacheCounters } from './metrics.ts';
import type { Outage } from './outage.ts';
import type { RestoreCheck } from './restore-check.ts';
import type { StreamState } from './state.ts';
import type { Store } from './store.ts';
import { relistAfterOutageMs } from './suspensions.ts';
import type { Usage } from './usage.ts';
import { versionPrecedes } from './version.ts';
import { waitForRoom } from './wait-for-room.ts';

/** What all reflectors of one kind have in common. */
export interface ReflectorHost<T extends KubeObject> {
  readonly client: KubeClient;
  readonly limiter: ListLimiter;
  readonly pageSize: number;
  readonly telemetry: Telemetry;
  readonly counters: CacheCounters;
  readonly store: Store<T>;
  readonly usage: Usage;
  readonly outage: Outage;
  readonly select: SelectOptions;
  readonly restoreCheck: RestoreCheck<T>;
  readonly prepare: (object: T) => T;
  /** The kind, for metrics. */
  readonly label: string;
  /** The server has said that no watch can resume from a version before this one. */
  expiredBefore: string;
  /** A prepared object, or its stub if nobody needs more. */
  trim(object: T, wasParked: boolean): T;
  /** Whether the cluster's stream must skip a namespace. Give the `version` that it then skips. */
  isSplitOff(namespace: string, version?: string): boolean;
  clusterListed(version: string): void;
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
 * Keeps one namespace of the store, or all of it, equal to the server. It decides when its `ListWatch`
 * lists, watches or waits, and which state the stream is in.
 */
export class Reflector<T extends KubeObject> {
  /** Missing for a stream of the whole cluster. */
  readonly namespace: string | undefined;
  state: StreamState = 'syncing';
  hasListed = false;
  /** Whether its objects are from before a restore of etcd. */
  isOutdated = false;
  /** When it last stopped being `synced`, or began. */
  unsyncedSince: number;
  readonly #host: ReflectorHost<T>;
  readonly #resource: Resource;
  readonly #listWatch: ListWatch<T>;
  #stop = new AbortController();
  #mustList = true;
  /** Whether it has been `synced`, and can be again with no list, so that no event is missed. */
  #canResume = false;
  #failures = 0;
  /** When the server first could not be reached, if no watch has opened since. */
  #outageSince: number | undefined;
  #doubtsAtList = 0;
  /** Whether a list has begun since the last one that succeeded. */
  #hasTriedList = false;
  #parkings = 0;
  /** Frees the limiter's slot that a watch holds while it resumes. */
  #endTurn: (() => void) | undefined;

  constructor(host: ReflectorHost<T>, resource: Resource, namespace: string | undefined) {
    this.#host = host;
    this.#resource = resource;
    this.#listWatch = new ListWatch(host, resource, namespace);
    this.namespace = namespace;
    this.unsyncedSince = host.telemetry.clock.now();
  }

  /** The store reflects every change up to this resource version. */
  get version(): string {
    return this.#listWatch.version;
  }

  /** Whether a list is under way that has made a stub. */
  get isListingStub(): boolean {
    return this.#listWatch.isListingStub;
  }

  start(): void {
    void this.#run();
  }

  /** From this call on it never touches the store. */
  stop(): void {
    this.#stop.abort('stopped');
    this.#listWatch.dropListed();
    this.#endTurn?.();
  }

  /** Begins again with a list, and trusts no version from before. Its objects stay until then. */
  restart(): void {
    this.isOutdated = true;
    this.#beginAgain('syncing');
  }

  /** Begins again with a list. Until then it cannot be read. */
  relist(): void {
    this.hasListed = false;
    this.#beginAgain('syncing');
  }

  /** Stops keeping its namespace's objects. It lists them again once they fit. */
  park(): void {
    this.#parkings++;
    this.#listWatch.wasParked = true;
    [this.hasListed, this.isOutdated] = [false, false];
    this.#beginAgain('parked');
  }

  /** Frees what a list that is under way has of `namespace`. */
  dropListed(namespace: string): void {
    this.#listWatch.dropListed(namespace);
  }

  #beginAgain(state: 'syncing' | 'parked'): void {
    this.stop();
    this.#stop = new AbortController();
    this.#needList();
    [this.#listWatch.version, this.#failures] = ['', 0];
    const isUnreadable = this.state === 'forbidden' || this.state === 'parked';
    if (state === 'parked' || !isUnreadable) this.#setState(state);
    void this.#run();
  }

  async #run(): Promise<void> {
    const { signal } = this.#stop;
    const isOver = () => signal.aborted;
    let paged = true;
    while (!isOver()) {
      let isUnreachable = false;
      try {
        if (!this.#mustList) await this.#prepareToResume(signal);
        if (this.state === 'parked') await this.#waitForRoom(signal);
        if (this.#mustList || this.state === 'disconnected') await this.#takeTurn(paged, signal);
        paged = true;
        await this.#watch(signal);
      } catch (error) {
        if (isOver()) return;
        this.#endTurn?.();
        // Pages that expired once may expire again. A list in one piece cannot.
        if (this.#mustList && error instanceof ExpiredError) paged = false;
        this.#fail(error);
        isUnreachable = !(error instanceof ExpiredError) && stateAfter(error) === 'disconnected';
      }
      // After a first failure the probe is pause enough, and it sees the server go down.
      if (this.#failures > (isUnreachable ? 1 : 0))
        await sleep(this.#host.telemetry.clock, backoffMs(this.#failures, backoff), signal);
      if (isUnreachable && !isOver()) await this.#host.outage.over();
    }
  }

  #waitForRoom(signal: AbortSignal): Promise<void> {
    const { namespace = '' } = this;
    const parkings = this.#parkings;
    return waitForRoom({ host: this.#host, resource: this.#resource, namespace, parkings, signal });
  }

  async #prepareToResume(signal: AbortSignal): Promise<void> {
    const { restoreCheck, telemetry } = this.#host;
    await restoreCheck.beforeResume(this.#resource, this.namespace);
    signal.throwIfAborted();
    const outageMs = telemetry.clock.now() - (this.#outageSince ?? Infinity);
    if (outageMs >= relistAfterOutageMs || restoreCheck.doubts > this.#doubtsAtList)
      this.#needList();
  }

  /**
   * Waits at the limiter, and lists if it must. Watches resume in turn too: so a server that has just
   * started is not flooded, and its 410 to the first spares the others from asking.
   */
  #takeTurn(paged: boolean, signal: AbortSignal): Promise<void> {
    const host = this.#host;
    return new Promise((resolve, reject) => {
      const turn = async () => {
        signal.throwIfAborted();
        if (versionPrecedes(this.version, host.expiredBefore)) this.#needList();
        if (this.#mustList) return this.#list(paged, signal);
        resolve();
        await new Promise<void>((end) => (this.#endTurn = end));
      };
      host.limiter.run(this, this.#isNew(), turn).then(resolve, reject);
      // Every namespace depends on a stream of the whole cluster, so it does not wait behind theirs.
      if (this.namespace === undefined) host.limiter.prioritize(this);
    });
  }

  /** Whether its list goes first. One that has failed does so only while a grant may be on its way. */
  #isNew(): boolean {
    const awaitingGrant = this.state === 'forbidden' && this.#failures < warnAfterFailures;
    return !this.hasListed && (this.state === 'syncing' || awaitingGrant);
  }

  #list(paged: boolean, signal: AbortSignal): Promise<void> {
    const { doubts } = this.#host.restoreCheck;
    // After a restart of the server every stream lists, which its watch cache serves best.
    const preferCached = !this.#hasTriedList && doubts === this.#doubtsAtList;
    this.#hasTriedList = true;
    const onStored = () => {
      [this.#doubtsAtList, this.#hasTriedList] = [doubts, false];
      [this.hasListed, this.isOutdated] = [true, false];
      [this.#mustList, this.#outageSince] = [false, undefined];
      this.#setState('synced');
      this.#host.versionChanged(this.namespace);
    };
    const isFirst = !this.hasListed;
    return this.#listWatch.list({ signal, paged, preferCached, isFirst, onStored });
  }

  async #watch(signal: AbortSignal): Promise<void> {
    const { clock } = this.#host.telemetry;
    let openedAt = Infinity;
    const onOpen = () => {
      signal.throwIfAborted();
      openedAt = clock.now();
      this.#endTurn?.();
      this.#outageSince = this.#endTurn = undefined;
      this.#setState('synced');
    };
    const onProgress = () => {
      this.#failures = 0;
      this.#host.versionChanged(this.namespace);
    };
    try {
      await this.#listWatch.watch({ signal, onOpen, onProgress });
    } finally {
      if (clock.now() - openedAt >= 1000) this.#failures = 0;
    }
    // A server that ends each watch at once must not be asked in a tight loop.
    if (clock.now() - openedAt < 1000) this.#failures++;
  }

  /** Gives up resuming: what has changed since the last event will come from a list. */
  #needList(): void {
    [this.#mustList, this.#canResume] = [true, false];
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
    if (error instanceof ExpiredError && !this.#mustList)
      this.#host.expiredBefore = oldestVersionIn(error) ?? this.#host.expiredBefore;
    if (expired) this.#needList();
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
    if (this.state === 'parked' && state !== 'kind-missing') return;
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

/** The server's refusal reads "too old resource version: 5 (90)", where 90 is the oldest that it takes. */
function oldestVersionIn({ message }: ExpiredError): string | undefined {
  return /too old resource version: \d+ \((\d+)\)/.exec(message)?.[1];
}

export function stateAfter(error: unknown): StreamState {
  if (error instanceof UnknownKindError) return 'kind-missing';
  return error instanceof ForbiddenError ? 'forbidden' : 'disconnected';
}
