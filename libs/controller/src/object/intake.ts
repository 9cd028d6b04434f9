import { allNamespaces, type CacheEvent, type Informer } from 'coppice/cache';
import { keyOf, type KubeObject, type ObjectName } from 'coppice/kube';
import { enqueueEvents, type EnqueueOptions, type Predicate } from 'coppice/sources';
import type { Workqueue } from 'coppice/workqueue';
import type { Runtime } from '../operator/runtime.ts';

/** Puts keys on a controller's queue, and puts back those that a worker or Redis had to drop. */
export class Intake<T extends KubeObject> implements Disposable {
  readonly #runtime: Runtime;
  readonly #queue: Workqueue;
  readonly #primary: Informer<T>;
  readonly #when: Predicate<T> | undefined;
  readonly #held = new DisposableStack();
  /** The namespaces that were in scope at the start, and have been since. */
  readonly #original: Set<string> | typeof allNamespaces;
  /** Namespaces whose keys may have been dropped because they could not be read. */
  readonly #parked = new Set<string | undefined>();

  constructor(runtime: Runtime, queue: Workqueue, primary: Informer<T>, when?: Predicate<T>) {
    const { namespaces } = runtime.cache;
    this.#runtime = runtime;
    this.#queue = queue;
    this.#primary = primary;
    this.#when = when;
    this.#original = namespaces === allNamespaces ? allNamespaces : new Set(namespaces);
    enqueueEvents(primary, this, { map: (object) => [object.metadata], when: this.#counts });
    primary.onStateChange((namespace, state, resumed) => {
      if (state !== 'synced' && state !== 'disconnected') this.#parked.add(namespace);
      else if (state === 'synced' && !resumed) this.#unpark(namespace);
    });
    this.#held.use(queue.onReset((options) => this.#restore(options)));
    this.#held.use(runtime.onScopeChange(() => this.#forgetDeparted()));
  }

  readonly enqueue = (target: ObjectName, { initial, ...options }: EnqueueOptions = {}): void => {
    // An owner of a namespaced object may itself be cluster-scoped.
    const namespace = this.#primary.resource?.namespaced === false ? undefined : target.namespace;
    const original =
      this.#original === allNamespaces || namespace === undefined || this.#original.has(namespace);
    const priority = initial && original ? 'low' : options.priority;
    const tenant = this.#runtime.tenantOf(namespace ?? target.name);
    this.#queue.add(keyOf({ namespace, name: target.name }), { ...options, priority, tenant });
  };

  /** Queues the objects of `namespace`, or of all, as if each had just been listed. */
  enqueueAll(namespace: string | undefined, options: EnqueueOptions = {}): void {
    for (const object of this.#primary.list({ namespace, partial: true })) {
      const version = object.metadata.resourceVersion ?? '';
      if (this.#counts({ type: 'add', object, initial: true, version }))
        this.enqueue(object.metadata, options);
    }
  }

  [Symbol.dispose](): void {
    this.#held.dispose();
  }

  readonly #counts = (event: CacheEvent<T>): boolean => {
    const doomed = ({ metadata }: T) => metadata.deletionTimestamp !== undefined;
    if (doomed(event.object) && !(event.type === 'update' && doomed(event.old))) return true;
    try {
      return this.#when?.(event) ?? true;
    } catch (err) {
      const key = keyOf(event.object.metadata);
      this.#runtime.telemetry.log.error({ err, key }, 'a predicate failed; reconciling anyway');
      return true;
    }
  };

  /** A departed worker's reset names an event. After a loss there is no telling what was queued, or why. */
  #restore(options: EnqueueOptions): void {
    if (options.event !== undefined) this.enqueueAll(undefined, options);
    else
      for (const { metadata } of this.#primary.list({ partial: true }))
        this.enqueue(metadata, options);
  }

  #unpark(namespace: string | undefined): void {
    // While the kind was missing, every namespace was parked. That mark goes when all are back.
    const all = this.#parked.has(undefined);
    if (all && this.#primary.state() === 'synced') this.#parked.delete(undefined);
    if (this.#parked.delete(namespace) || all) this.enqueueAll(namespace);
  }

  #forgetDeparted(): void {
    const { cache } = this.#runtime;
    const tracked =
      this.#original === allNamespaces ? [this.#parked] : [this.#parked, this.#original];
    for (const names of tracked) {
      for (const name of names) if (name && !cache.covers(name)) names.delete(name);
    }
  }
}
