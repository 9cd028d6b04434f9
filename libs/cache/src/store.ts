import type { KubeObject } from 'coppice/kube';
import type { CacheEvent } from './event.ts';

const namespaceOf = (object: KubeObject) => object.metadata.namespace ?? '';
const versionOf = (object: KubeObject) => object.metadata.resourceVersion ?? '';

/** The objects of one kind, by namespace and name. Each change is reported as an event. */
export class Store<T extends KubeObject> {
  readonly #buckets = new Map<string, Map<string, T>>();
  readonly #emit: (event: CacheEvent<T>) => void;
  size = 0;

  constructor(emit: (event: CacheEvent<T>) => void) {
    this.#emit = emit;
  }

  get(namespace: string, name: string): T | undefined {
    return this.#buckets.get(namespace)?.get(name);
  }

  /** The objects in `namespace`, or in all. */
  list(namespace?: string): T[] {
    if (namespace !== undefined) return [...(this.#buckets.get(namespace)?.values() ?? [])];
    return [...this.#buckets.values()].flatMap((bucket) => [...bucket.values()]);
  }

  namespaces(): string[] {
    return [...this.#buckets.keys()];
  }

  put(object: T, initial = false): void {
    const version = versionOf(object);
    const namespace = namespaceOf(object);
    let old = this.get(namespace, object.metadata.name);
    if (old && old.metadata.uid !== object.metadata.uid) {
      this.#remove({ type: 'delete', object: old, initial: false, version, inferred: true });
      old = undefined;
    }
    if (old && versionOf(old) === version) return;
    const bucket = this.#buckets.get(namespace) ?? new Map<string, T>();
    this.#buckets.set(namespace, bucket.set(object.metadata.name, object));
    if (!old) this.size++;
    this.#emit(
      old
        ? { type: 'update', object, old, initial: false, version }
        : { type: 'add', object, initial, version },
    );
  }

  delete(object: T): void {
    this.#remove({
      type: 'delete',
      object,
      initial: false,
      version: versionOf(object),
      inferred: false,
    });
  }

  /** Makes `namespace`, or all of them, hold just what a whole list found. */
  replace(
    namespace: string | undefined,
    list: { items: T[]; version: string },
    isInitial: (namespace: string) => boolean,
  ): void {
    const before = this.list(namespace);
    if (before.length > 0) {
      const key = (object: T) => `${namespaceOf(object)}/${object.metadata.name}`;
      const listed = new Set(list.items.map(key));
      for (const object of before.filter((it) => !listed.has(key(it)))) {
        this.#remove({
          type: 'delete',
          object,
          initial: false,
          version: list.version,
          inferred: true,
        });
      }
    }
    for (const object of list.items) this.put(object, isInitial(namespaceOf(object)));
  }

  evict(namespace?: string): void {
    for (const object of this.list(namespace)) {
      this.#remove({ type: 'evict', object, initial: false, version: versionOf(object) });
    }
  }

  #remove(event: CacheEvent<T>): void {
    const namespace = namespaceOf(event.object);
    const bucket = this.#buckets.get(namespace);
    if (!bucket?.delete(event.object.metadata.name)) return;
    if (bucket.size === 0) this.#buckets.delete(namespace);
    this.size--;
    this.#emit(event);
  }
}
