import { setImmediate } from 'node:timers/promises';
import type { Clock } from '#base';
import { versionReaches, type Cache, type WatchedKind } from 'coppice/cache';
import type { ObjectName } from 'coppice/kube';
import { streamOf, versionsFor } from 'coppice/sources';
import type { Versions } from 'coppice/workqueue';
import { toQueueKey } from './queue-key.ts';

/** A first list is usually this quick once it has priority, so a run waits that long in its slot. */
const listWaitMs = 250;
/** The server is asked at most this often whether a version that a watch lacks exists at all. */
const askServerEveryMs = 10_000;

interface BarrierOptions {
  cache: Cache;
  /**
   * The kinds that the controller's sources watch.
   *
   * @internal
   */
  declared: ReadonlySet<WatchedKind>;
  cacheWaitMs: number;
  requeue: (key: ObjectName, options?: { versions: Versions }) => void;
  /** Is called when a key has a version from before a restore that this process did not witness. */
  onVersionAhead: () => void;
  clock: Clock;
  /** Aborts when the controller stops. */
  signal: AbortSignal;
}

/** A watch that has yet to reach a version. */
interface Lag {
  kind: WatchedKind;
  namespace: string | undefined;
  version: string;
}

/**
 * Keeps a run from acting on a cache that is empty or stale. It gives two guarantees.
 *
 * - A key does not run until the declared kinds, and all kinds with an index, have settled in its
 *   namespace. Until then it is deferred, and takes up no slot. After a restore of etcd, that goes
 *   for every kind.
 * - Every watch has reached the versions that the key was queued with, or else the key is queued
 *   again when that watch delivers a change.
 */
export class Barrier {
  readonly #options: BarrierOptions;
  /** The keys that wait for each namespace's first lists. */
  readonly #deferred = new Map<string | undefined, Map<string, ObjectName>>();
  /** The lags that are being followed for a key that has run, by key and namespace. */
  #followed = new WeakMap<WatchedKind, Map<string, Lag>>();
  #askedServerAt = -Infinity;

  constructor(options: BarrierOptions) {
    this.#options = options;
  }

  /** Says whether `key` may run now. If not, it is deferred. Rejects if `signal` aborts. */
  async admit(key: ObjectName, versions: Versions, signal: AbortSignal): Promise<boolean> {
    const { namespace } = key;
    // A namespace that has deferred keys is known to be slow.
    const timeoutMs = this.#deferred.has(namespace) ? 0 : listWaitMs;
    if (!(await this.#settle(namespace, { signal, timeoutMs }))) {
      this.defer(key);
      return false;
    }
    await this.#catchUp(key, versions, signal);
    return true;
  }

  /**
   * Call it after a run, with the versions that it wrote. A first list that is still to come cannot
   * show that one of those objects has since been deleted, so the key then runs again.
   */
  afterWrites(key: ObjectName, written: Versions): void {
    for (const kind of this.#options.declared) {
      for (const { namespace } of versionsFor(kind, written)) {
        if (namespace !== undefined && kind.syncing(namespace)) this.defer(key, namespace);
      }
    }
  }

  /** Queues `key` once `namespace` has settled. */
  defer(key: ObjectName, namespace = key.namespace): void {
    const keys = this.#deferred.get(namespace) ?? new Map<string, ObjectName>();
    keys.set(toQueueKey(key), key);
    if (this.#deferred.has(namespace)) return;
    this.#deferred.set(namespace, keys);
    this.#release(namespace, keys).catch(() => undefined); // The controller has stopped.
  }

  /** Call it when a first list queues `key`, which then need not be queued a second time. */
  cancelDeferral(key: ObjectName): void {
    this.#deferred.get(key.namespace)?.delete(toQueueKey(key));
  }

  /** Stops passing on the versions that watches have yet to reach. They may never do so. */
  forgetVersions(): void {
    this.#followed = new WeakMap();
  }

  async #release(namespace: string | undefined, keys: Map<string, ObjectName>): Promise<void> {
    await this.#settle(namespace, { signal: this.#options.signal });
    await setImmediate(); // The lists' own events come first.
    this.#deferred.delete(namespace);
    for (const key of keys.values()) this.#options.requeue(key);
  }

  /**
   * A key with no namespace waits for the lists of the start, and not for every later namespace. So
   * does any key for a source that watches only other namespaces, such as one that all share.
   */
  async #settle(
    namespace: string | undefined,
    limits: { signal: AbortSignal; timeoutMs?: number },
  ): Promise<boolean> {
    const { cache, declared } = this.#options;
    const unsettled = cache.watchedKinds().flatMap((kind) => {
      if (!declared.has(kind) && kind.indexCount === 0 && !kind.isRecovering) return [];
      const where = declared.has(kind) && !kind.covers(namespace) ? undefined : namespace;
      return isSettled(kind, where) ? [] : { kind, where };
    });
    if (unsettled.length === 0) return true;
    if (limits.timeoutMs === 0) return false;
    for (const { kind, where } of unsettled) if (where !== undefined) kind.prioritize(where);
    const results = await Promise.all(
      unsettled.map(({ kind, where }) =>
        kind.waiters.until(where, () => isSettled(kind, where), limits),
      ),
    );
    return results.every(Boolean);
  }

  async #catchUp(key: ObjectName, versions: Versions, signal: AbortSignal): Promise<void> {
    const { cache, cacheWaitMs: timeoutMs } = this.#options;
    const lags = cache.watchedKinds().flatMap((kind) =>
      versionsFor(kind, versions)
        .map((it) => ({ ...it, kind }))
        .filter(isBehind),
    );
    if (lags.length === 0) return;
    // Waiting is no use on a broken watch, or on one whose selector may exclude the change.
    const waits = lags
      .filter(
        ({ kind, namespace, isDelivered }) => isDelivered && kind.state(namespace) === 'synced',
      )
      .map(async (lag) => {
        const limits = { signal, timeoutMs };
        if (!(await lag.kind.waitForVersion(lag.namespace, lag.version, limits))) this.#doubt(lag);
      });
    await Promise.all(waits);
    for (const lag of lags.filter(isBehind)) this.#follow(key, lag);
  }

  /** A queue in Redis outlives a process, and so can have versions from before a restore. */
  #doubt({ kind, namespace, version }: Lag): void {
    const { clock, onVersionAhead } = this.#options;
    if (clock.now() - this.#askedServerAt < askServerEveryMs) return;
    this.#askedServerAt = clock.now();
    kind.isAheadOfServer(namespace, version).then(
      (isAhead) => isAhead && onVersionAhead(),
      () => undefined, // The next lag asks again.
    );
  }

  /** Queues `key` if the watch delivers a change on its way to the version. A bookmark is none. */
  #follow(key: ObjectName, lag: Lag): void {
    const { kind, namespace } = lag;
    const { requeue, signal } = this.#options;
    const followed = this.#followed.get(kind) ?? new Map<string, Lag>();
    const id = JSON.stringify([toQueueKey(key), namespace]);
    const earlier = followed.get(id);
    if (earlier) {
      if (versionReaches(lag.version, earlier.version)) earlier.version = lag.version;
      return;
    }
    this.#followed.set(kind, followed.set(id, lag));
    const mark = kind.store.changeMark(namespace ?? '');
    const hasChanged = () => kind.store.changeMark(namespace ?? '') !== mark;
    kind.waiters
      .until(namespace, () => hasChanged() || !isBehind(lag), { signal })
      .then(
        () => {
          followed.delete(id);
          const isForgotten = this.#followed.get(kind) !== followed;
          if (hasChanged()) requeue(key, { versions: isForgotten ? {} : versionsOf(lag) });
        },
        () => undefined, // The controller has stopped.
      );
  }
}

/** The watch may have more to deliver, and by then the queue may have forgotten the key's versions. */
function versionsOf({ kind, namespace, version }: Lag): Versions {
  return kind.resource ? { [streamOf(kind.resource, namespace)]: version } : {};
}

function isSettled(kind: WatchedKind, namespace: string | undefined): boolean {
  return namespace === undefined
    ? !kind.isStarting && !kind.isRecovering
    : !kind.syncing(namespace);
}

function isBehind({ kind, namespace, version }: Lag): boolean {
  return kind.state(namespace) !== undefined && !kind.hasVersion(namespace, version);
}
