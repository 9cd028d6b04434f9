import { allNamespaces, type CacheEvent, type Informer } from 'coppice/cache';
import {
  describeKind,
  keyOf,
  parseKey,
  type Kind,
  type KubeObject,
  type ObjectName,
} from 'coppice/kube';
import {
  enqueueEvents,
  toOwner,
  watches,
  type EnqueueOptions,
  type Source,
  type SourceContext,
} from 'coppice/sources';
import type { Worker, Workqueue } from 'coppice/workqueue';
import { OwnedKinds } from './owned-kinds.ts';
import type { ControllerOptions } from './reconcile.ts';
import type { Runtime } from './runtime.ts';
import { KeyWorker } from './worker.ts';

/** A controller at work. Disposing of it waits for its reconciles; `abortAll` hurries them. */
export interface RunningController extends AsyncDisposable {
  problem(): string | undefined;
  abortAll(): void;
}

/** Joins one kind's sources to its queue, and its queue to its reconciler. */
export class Controller<T extends KubeObject> implements RunningController {
  readonly #runtime: Runtime;
  readonly #options: ControllerOptions<T>;
  readonly #queue: Workqueue;
  readonly #primary: Informer<T>;
  readonly #handler: KeyWorker<T>;
  readonly #worker: Worker;
  readonly #held = new DisposableStack();
  /** The namespaces that were in scope at the start, and have been since. */
  readonly #original: Set<string> | typeof allNamespaces;
  /** Namespaces whose keys may have been dropped because they could not be read. */
  readonly #parked = new Set<string | undefined>();

  constructor(runtime: Runtime, name: string, kind: Kind<T>, options: ControllerOptions<T>) {
    const { concurrency = 8, timeoutMs = 120_000, backoff } = options;
    const { cache, queues, client, signal } = runtime;
    const { namespaces } = cache;
    this.#runtime = runtime;
    this.#options = options;
    this.#original = namespaces === allNamespaces ? allNamespaces : new Set(namespaces);
    this.#queue = queues.queue(name, { backoff });
    this.#primary = this.#held.use(cache.watch(kind, options.watch));

    const telemetry = {
      ...runtime.telemetry,
      log: runtime.telemetry.log.child({ controller: name }),
    };
    const flush = () => this.#queue.flush(signal);
    const context: SourceContext = {
      cache,
      queues,
      telemetry,
      signal,
      enqueue: this.#enqueue,
      flush,
    };
    enqueueEvents(this.#primary, context, {
      map: (object) => [object.metadata],
      when: this.#counts,
    });
    for (const source of sourcesOf(kind, options)) this.#held.use(source(context));

    const declared = new Set(options.owns?.filter((it) => 'apiVersion' in it).map(describeKind));
    const shared = queues.sharedMap(`${name}.kinds`);
    const owned = this.#held.use(
      new OwnedKinds({ ...context, client, owner: kind, shared, declared }),
    );
    this.#handler = this.#held.use(
      new KeyWorker({
        name,
        kind,
        runtime,
        owned,
        primary: this.#primary,
        options: { ...options, concurrency, timeoutMs },
      }),
    );

    this.#held.use(this.#queue.onReset((add) => this.#enqueueAll(undefined, add)));
    this.#held.use(runtime.onScopeChange(() => this.#followScope()));
    this.#primary.onStateChange((namespace, state, resumed) => {
      if (state !== 'synced' && state !== 'disconnected') this.#parked.add(namespace);
      else if (state === 'synced' && !resumed) this.#unpark(namespace);
    });
    // A key's run forgets its kinds once it finds that the object is gone or out of scope.
    const forget = (key: string) => this.#enqueue(parseKey(key), { priority: 'low' });
    this.#primary.addEventHandler(({ type, object }) => {
      if (type !== 'add' && type !== 'update' && owned.has(keyOf(object.metadata)))
        forget(keyOf(object.metadata));
    });
    shared.flush(signal).then(
      () =>
        owned
          .keys()
          .filter((key) => !this.#primary.state(parseKey(key).namespace))
          .forEach(forget),
      () => undefined, // The operator stopped first.
    );
    this.#worker = this.#queue.work(this.#handler.handle, { concurrency });
  }

  problem(): string | undefined {
    return this.#worker.problem();
  }

  abortAll(): void {
    this.#handler.abortAll();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#worker[Symbol.asyncDispose]();
    this.#held.dispose();
  }

  readonly #enqueue = (target: ObjectName, { initial, ...options }: EnqueueOptions = {}): void => {
    // An owner of a namespaced object may itself be cluster-scoped.
    const namespace = this.#primary.resource?.namespaced === false ? undefined : target.namespace;
    const original =
      this.#original === allNamespaces || namespace === undefined || this.#original.has(namespace);
    const priority = initial && original ? 'low' : options.priority;
    const tenant = this.#runtime.tenantOf(namespace ?? target.name);
    this.#queue.add(keyOf({ namespace, name: target.name }), { ...options, priority, tenant });
  };

  readonly #counts = (event: CacheEvent<T>): boolean => {
    const doomed = ({ metadata }: T) => metadata.deletionTimestamp !== undefined;
    if (event.type === 'update' && doomed(event.object) && !doomed(event.old)) return true;
    return this.#options.when?.(event) ?? true;
  };

  #enqueueAll(namespace: string | undefined, options: EnqueueOptions = {}): void {
    for (const object of this.#primary.list({ namespace, partial: true })) {
      const version = object.metadata.resourceVersion ?? '';
      if (this.#counts({ type: 'add', object, initial: true, version }))
        this.#enqueue(object.metadata, options);
    }
  }

  #unpark(namespace: string | undefined): void {
    // While the kind was missing, every namespace was parked. That mark goes when all are back.
    const all = this.#parked.has(undefined);
    if (all && this.#primary.state() === 'synced') this.#parked.delete(undefined);
    if (this.#parked.delete(namespace) || all) this.#enqueueAll(namespace);
  }

  #followScope(): void {
    const { cache } = this.#runtime;
    this.#handler.evict();
    const tracked =
      this.#original === allNamespaces ? [this.#parked] : [this.#parked, this.#original];
    for (const names of tracked) {
      for (const namespace of names)
        if (namespace && !cache.covers(namespace)) names.delete(namespace);
    }
  }
}

function sourcesOf<T extends KubeObject>(
  kind: Kind<T>,
  { owns = [], sources = [] }: ControllerOptions<T>,
): Source[] {
  const owned = owns.map((it) =>
    'apiVersion' in it ? watches(it, toOwner(kind)) : watches(it.kind, toOwner(kind), it),
  );
  return [...owned, ...sources];
}
