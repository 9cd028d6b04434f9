import type { Informer } from 'coppice/cache';
import { describeKind, keyOf, parseKey, type Kind, type KubeObject } from 'coppice/kube';
import { enqueueEvents, toOwner, type SourceContext } from 'coppice/sources';
import type { Worker } from 'coppice/workqueue';
import { Intake } from './intake.ts';
import { OwnedKinds } from './owned-kinds.ts';
import type { ControllerOptions, OwnedKind } from './reconcile.ts';
import type { Runtime } from '../operator/runtime.ts';
import { KeyWorker } from '../keyed/worker.ts';

/** A controller at work. Disposing of it waits for its reconciles; `abortAll` hurries them. */
export interface RunningController extends AsyncDisposable {
  problem(): string | undefined;
  abortAll(): void;
}

/** Joins one kind's sources to its queue, and its queue to its reconciler. */
export class Controller<T extends KubeObject> implements RunningController {
  readonly #primary: Informer<T>;
  readonly #intake: Intake<T>;
  readonly #handler: KeyWorker<T>;
  readonly #worker: Worker;
  readonly #held = new DisposableStack();

  constructor(runtime: Runtime, name: string, kind: Kind<T>, options: ControllerOptions<T>) {
    const { concurrency = 8, timeoutMs = 120_000, backoff, owns = [], sources = [] } = options;
    const { cache, queues, client, signal } = runtime;
    const queue = queues.queue(name, { backoff });
    const primary = (this.#primary = this.#held.use(cache.watch(kind, options.watch)));
    this.#intake = this.#held.use(new Intake(runtime, queue, primary, options.when));

    const context: SourceContext = {
      cache,
      queues,
      signal,
      telemetry: { ...runtime.telemetry, log: runtime.telemetry.log.child({ controller: name }) },
      enqueue: this.#intake.enqueue,
      flush: () => queue.flush(signal),
    };
    for (const it of owns) this.#own(context, kind, 'apiVersion' in it ? { kind: it } : it);
    for (const source of sources) this.#held.use(source(context));

    const declared = new Set(owns.filter((it) => 'apiVersion' in it).map(describeKind));
    const shared = queues.sharedMap(`${name}.kinds`);
    const owned = this.#held.use(
      new OwnedKinds({ ...context, client, owner: kind, shared, declared }),
    );
    this.#releaseKinds(owned, shared.flush(signal));

    const settings = { ...options, concurrency, timeoutMs };
    this.#handler = this.#held.use(
      new KeyWorker({ name, kind, runtime, owned, primary, options: settings }),
    );
    this.#held.use(runtime.onScopeChange(() => this.#handler.evict()));
    this.#worker = queue.work(this.#handler.handle, { concurrency });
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

  #own(context: SourceContext, owner: Kind<T>, { kind, when, ...options }: OwnedKind): void {
    const informer = this.#held.use(context.cache.watch(kind, options));
    enqueueEvents(informer, context, { map: toOwner(owner), when });
    // A list cannot show what was made and deleted before it, so the owners look for themselves.
    informer.onStateChange((namespace, state, resumed) => {
      const theirs = namespace === undefined || this.#primary.resource?.namespaced;
      if (state === 'synced' && !resumed && theirs)
        this.#intake.enqueueAll(namespace, { priority: 'low' });
    });
  }

  /** A key's run forgets its kinds on finding the object gone or out of scope. This causes that run. */
  #releaseKinds(owned: OwnedKinds, loaded: Promise<void>): void {
    const release = (key: string) => this.#intake.enqueue(parseKey(key), { priority: 'low' });
    this.#primary.addEventHandler(({ type, object }) => {
      const key = keyOf(object.metadata);
      if ((type === 'delete' || type === 'evict') && owned.has(key)) release(key);
    });
    const outOfScope = (key: string) => !this.#primary.state(parseKey(key).namespace);
    loaded.then(
      () => owned.keys().filter(outOfScope).forEach(release),
      () => undefined, // The operator stopped first.
    );
  }
}
