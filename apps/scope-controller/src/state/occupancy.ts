import { EventEmitter } from 'node:events';
import type { Cache, Informer } from 'coppice/cache';
import { describeKind, type KubeObject, type ResourceName } from 'coppice/kube';

interface Watch {
  readonly informer: Informer<KubeObject>;
  readonly namespaces: Set<string>;
  /** Objects by namespace. */
  readonly counts: Map<string, number>;
}

/** Watches whether namespaces hold any object of a resource. It keeps little but their names. */
export class Occupancy extends EventEmitter<{ change: [namespace: string] }> {
  readonly #cache: Cache;
  readonly #watches = new Map<string, Watch>();

  constructor(cache: Cache) {
    super();
    this.#cache = cache;
  }

  /** Makes `resources` the ones that are watched in `namespace`. */
  cover(namespace: string, resources: readonly ResourceName[]): void {
    const wanted = new Map(resources.map((resource) => [describeKind(resource), resource]));
    for (const [name, { informer, namespaces }] of this.#watches) {
      if (wanted.has(name) || !namespaces.delete(namespace)) continue;
      informer.removeNamespace(namespace);
      if (namespaces.size > 0) continue;
      informer[Symbol.dispose]();
      this.#watches.delete(name);
    }
    for (const [name, resource] of wanted) {
      const watch = this.#watches.get(name) ?? this.#start(resource);
      this.#watches.set(name, watch);
      if (watch.namespaces.has(namespace)) continue;
      watch.namespaces.add(namespace);
      watch.informer.addNamespace(namespace);
    }
  }

  /** Whether `namespace` holds one of `resources`, or `undefined` if that is not known. */
  of(namespace: string, resources: readonly ResourceName[]): boolean | undefined {
    const answers = resources.map((resource) => {
      const watch = this.#watches.get(describeKind(resource));
      const state = watch?.informer.state(namespace);
      if (state === 'synced') return watch?.counts.has(namespace);
      return state === 'kind-missing' ? false : undefined;
    });
    return answers.includes(true) || (answers.includes(undefined) ? undefined : false);
  }

  #start(resource: ResourceName): Watch {
    const informer = this.#cache.watch<KubeObject>(resource, {
      namespaces: [],
      metadataOnly: true,
      transform: (object) => ({ ...object, metadata: { name: object.metadata.name } }),
    });
    const watch = { informer, namespaces: new Set<string>(), counts: new Map<string, number>() };
    informer.addEventHandler(({ type, object: { metadata } }) => {
      const { namespace } = metadata;
      if (type === 'update' || namespace === undefined) return;
      const count = (watch.counts.get(namespace) ?? 0) + (type === 'add' ? 1 : -1);
      if (count === 0) watch.counts.delete(namespace);
      else watch.counts.set(namespace, count);
      if (type !== 'evict' && count === (type === 'add' ? 1 : 0)) this.emit('change', namespace);
    });
    informer.onStateChange((namespace) => {
      for (const name of namespace ? [namespace] : [...watch.namespaces]) this.emit('change', name);
    });
    return watch;
  }
}
