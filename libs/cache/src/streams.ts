import type { KubeObject, Resource } from 'coppice/kube';
import { allNamespaces } from './namespaces.ts';
import { Reflector, type ReflectorHost } from './reflector.ts';

export type NamespaceSet = typeof allNamespaces | ReadonlySet<string>;

/** The reflectors of one kind: one for each namespace, or one for the whole cluster. */
export class Streams<T extends KubeObject> {
  readonly #host: ReflectorHost<T>;
  readonly #resource: Resource;
  /** The stream of the whole cluster is under `undefined`. */
  readonly #reflectors = new Map<string | undefined, Reflector<T>>();
  /** Those that are not `synced`, so that questions about all of them cost little. */
  readonly unsynced = new Set<Reflector<T>>();
  /** Namespaces that the store has in full from before a switch to or from the whole cluster. */
  readonly fromEarlierStream = new Set<string>();

  constructor(host: ReflectorHost<T>, resource: Resource) {
    this.#host = host;
    this.#resource = resource;
  }

  get size(): number {
    return this.#reflectors.size;
  }

  /** The stream that covers `namespace`. */
  of(namespace: string | undefined): Reflector<T> | undefined {
    return this.#reflectors.get(undefined) ?? this.#reflectors.get(namespace);
  }

  /** Starts and stops streams, touching none that stays. What is no longer wanted is evicted. */
  set(wanted: NamespaceSet): void {
    const cluster = this.#reflectors.get(undefined);
    if (wanted === allNamespaces || !this.#resource.namespaced) {
      if (cluster) return;
      for (const { namespace, hasListed } of this.#reflectors.values()) {
        if (hasListed && namespace) this.fromEarlierStream.add(namespace);
        this.#stop(namespace);
      }
      this.#start(undefined);
      return;
    }
    if (cluster) {
      this.#stop(undefined);
      if (cluster.hasListed) for (const namespace of wanted) this.fromEarlierStream.add(namespace);
    }
    const known = [
      ...this.#reflectors.keys(),
      ...this.fromEarlierStream,
      ...this.#host.store.namespaces(),
    ];
    for (const namespace of known) if (namespace && !wanted.has(namespace)) this.#drop(namespace);
    for (const namespace of wanted) this.toggle(namespace, true);
  }

  /** Adds or removes one namespace, at a cost that does not depend on the others. */
  toggle(namespace: string, wanted: boolean): void {
    if (this.#reflectors.has(undefined)) return;
    if (!wanted) this.#drop(namespace);
    else if (!this.#reflectors.has(namespace)) this.#start(namespace);
  }

  noteState(reflector: Reflector<T>): void {
    if (reflector.state !== 'synced') {
      this.unsynced.add(reflector);
      return;
    }
    this.unsynced.delete(reflector);
    if (reflector.namespace === undefined) this.fromEarlierStream.clear();
    else this.fromEarlierStream.delete(reflector.namespace);
  }

  restartAll(): void {
    this.fromEarlierStream.clear();
    for (const reflector of this.#reflectors.values()) reflector.restart();
  }

  stopAll(): void {
    for (const namespace of this.#reflectors.keys()) this.#stop(namespace);
  }

  #start(namespace: string | undefined): void {
    const reflector = new Reflector(this.#host, this.#resource, namespace);
    this.#reflectors.set(namespace, reflector);
    this.unsynced.add(reflector);
  }

  #stop(namespace: string | undefined): void {
    const reflector = this.#reflectors.get(namespace);
    if (!reflector) return;
    reflector.stop();
    this.#reflectors.delete(namespace);
    this.unsynced.delete(reflector);
  }

  #drop(namespace: string): void {
    this.#stop(namespace);
    this.fromEarlierStream.delete(namespace);
    this.#host.store.evict(namespace);
  }
}
