import { CacheError, type Cache, type Informer, type ReadOptions } from 'coppice/cache';
import {
  describeKind,
  type KindRef,
  type KubeObject,
  type ObjectName,
  type Unstructured,
} from 'coppice/kube';

/**
 * What a mapper can read. A kind is watched across the scope from its first read, which costs nothing
 * for the controller's own. Until it has synced a read finds nothing, and the mapper is called again
 * for the same event once it has. Objects are frozen.
 */
export interface MapperCache {
  list<T extends KubeObject = Unstructured>(kind: KindRef<T>, options?: ReadOptions): T[];
  /** Throws `TypeError` if a namespaced kind is asked for with no namespace. */
  find<T extends KubeObject = Unstructured>(kind: KindRef<T>, name: ObjectName): T | undefined;
}

/** The informers behind one source's `MapperCache`. */
export class MapperInformers implements Disposable {
  readonly #cache: Cache;
  readonly #informers = new Map<string, Informer<KubeObject>>();

  constructor(cache: Cache) {
    this.#cache = cache;
  }

  /** A cache for one call of a mapper. If it was read too early, it calls `mapAgain` later, once. */
  cacheFor(mapAgain: () => void): MapperCache {
    let isWaiting = false;
    const informerOf = <T extends KubeObject>(kind: KindRef<T>, namespace: string | undefined) => {
      const informer =
        this.#informers.get(describeKind(kind)) ?? this.#cache.watch<KubeObject>(kind);
      this.#informers.set(describeKind(kind), informer);
      if (!isWaiting && isSyncing(informer, namespace)) {
        isWaiting = true;
        informer.settled({ namespace }).then(mapAgain, () => undefined); // The source has stopped.
      }
      return informer as unknown as Informer<T>;
    };
    return {
      list: (kind, options = {}) =>
        informerOf(kind, options.namespace).list({ ...options, partial: true }),
      find: (kind, name) => findIn(informerOf(kind, name.namespace), name),
    };
  }

  [Symbol.dispose](): void {
    for (const informer of this.#informers.values()) informer[Symbol.dispose]();
  }
}

function findIn<T extends KubeObject>(informer: Informer<T>, name: ObjectName): T | undefined {
  try {
    return informer.get(name);
  } catch (error) {
    if (error instanceof CacheError) return undefined;
    throw error;
  }
}

function isSyncing(informer: Informer<KubeObject>, namespace: string | undefined): boolean {
  return namespace === undefined
    ? informer.unsyncedStreams().some(({ state }) => state === 'syncing')
    : informer.state(namespace) === 'syncing';
}
