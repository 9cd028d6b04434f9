import type { KubeObject, Resource } from 'coppice/kube';
import { allNamespaces } from './namespaces.ts';
import { Reflector, type ReflectorHost } from './reflector.ts';

export type Wanted = typeof allNamespaces | ReadonlySet<string>;

/** The reflectors of one kind: one for each namespace, or one for the whole cluster. */
export class Streams<T extends KubeObject> {
  readonly #host: ReflectorHost<T>;
  readonly #resource: Resource;
  /** The stream of the whole cluster is under `undefined`. */
  readonly #reflectors = new Map<string | undefined, Reflector<T>>();
  /** Those that are not `synced`, so that questions about all of them cost little. */
  readonly troubled = new Set<Reflector<T>>();
  /** Namespaces that the store holds whole from before a switch to or from the whole cluster. */
  readonly carried = new Set<string>();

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
  set(wanted: Wanted): void {
    const cluster = this.#reflectors.get(undefined);
    if (wanted === allNamespaces || !this.#resource.namespaced) {
      if (cluster) return;
      for (const { namespace, filled } of this.#reflectors.values()) {
        if (filled && namespace) this.carried.add(namespace);
        this.#stop(namespace);
      }
      this.#start(undefined);
      return;
    }
    if (cluster) {
      this.#stop(undefined);
      if (cluster.filled) for (const namespace of wanted) this.carried.add(namespace);
    }
    const held = [...this.#reflectors.keys(), ...this.carried, ...this.#host.store.namespaces()];
    for (const namespace of held) if (namespace && !wanted.has(namespace)) this.#drop(namespace);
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
      this.troubled.add(reflector);
      return;
    }
    this.troubled.delete(reflector);
    if (reflector.namespace === undefined) this.carried.clear();
    else this.carried.delete(reflector.namespace);
  }

  stopAll(): void {
    for (const namespace of this.#reflectors.keys()) this.#stop(namespace);
  }

  #start(namespace: string | undefined): void {
    const reflector = new Reflector(this.#host, this.#resource, namespace);
    this.#reflectors.set(namespace, reflector);
    this.troubled.add(reflector);
  }

  #stop(namespace: string | undefined): void {
    const reflector = this.#reflectors.get(namespace);
    if (!reflector) return;
    reflector.stop();
    this.#reflectors.delete(namespace);
    this.troubled.delete(reflector);
  }

  #drop(namespace: string): void {
    this.#stop(namespace);
    this.carried.delete(namespace);
    this.#host.store.evict(namespace);
  }
}
