import type { Informer } from 'coppice/cache';
import { keyOf, parseKey, type KubeObject } from 'coppice/kube';
import type { Worker, Workqueue } from 'coppice/workqueue';
import { streamOf, type SourceContext } from '../source.ts';
import { Ledger, type ObservedChange } from './ledger.ts';
import type { Observation } from './observation.ts';
import type { ObserversOptions } from './options.ts';
import { Prober, reassigned } from './prober.ts';
import { nextTurn } from './schedule.ts';
import { resolveSettings, type ObserveSettings } from './settings.ts';

/** One replica's share in a set of observers, from the start of its controller to the end. */
export class Session<T extends KubeObject, Probe, State> implements Disposable {
  readonly #context: SourceContext;
  readonly #ledger: Ledger<Probe, State>;
  readonly #queue: Workqueue;
  readonly #objects: Informer<T>;
  readonly #prober: Prober<T, Probe, State>;
  readonly #held = new DisposableStack();
  #worker: Worker | undefined;

  constructor(
    options: ObserversOptions<T, Probe, State>,
    context: SourceContext,
    onChange: (change: ObservedChange<State>) => void,
  ) {
    const { cache, queues, telemetry, signal } = context;
    this.#context = context;
    this.#objects = this.#held.use(cache.watch(options.kind, options.watch));
    this.#queue = queues.queue(`${options.name}.probes`);
    const ledger = new Ledger<Probe, State>(queues.sharedMap(`${options.name}.observers`), {
      reassigned: (key) => this.#reassigned(key),
      changed: (change) => this.#whenStored(() => onChange(change)),
    });
    this.#ledger = this.#held.use(ledger);
    this.#prober = new Prober({ options, ledger, telemetry, objects: this.#objects });
    this.#objects.addEventHandler(({ type, object }) => {
      if (type !== 'delete' && type !== 'evict') return;
      ledger.remove(keyOf(object.metadata), object.metadata.uid);
    });
    const resumeAll = () => ledger.keys().forEach((key) => this.#resume(key));
    this.#held.use(this.#queue.onReset(resumeAll));
    ledger.sync(signal).then(resumeAll, () => undefined);
  }

  async observe(object: T, probe: Probe, given: ObserveSettings): Promise<Observation<State>> {
    const key = keyOf(object.metadata);
    const { uid, resourceVersion: version } = object.metadata;
    if (!uid) throw new TypeError(`cannot observe ${key}: it has no uid; pass it as it was read`);
    const settings = resolveSettings(object, given, this.#context.telemetry.log);
    const signal = given.signal ?? this.#context.signal;
    await this.#ledger.sync(signal);
    if (this.#ledger.assign(key, { uid, version, probe, settings })) {
      await this.#ledger.sync(signal);
      this.#queue.add(key, { tenant: settings.tenant, versions: reassigned });
      await this.#queue.flush(signal);
    } else {
      this.#resume(key);
    }
    return this.current(object);
  }

  current({ metadata }: T): Observation<State> {
    return structuredClone(this.#ledger.tally(keyOf(metadata), metadata.uid).observation);
  }

  async stop({ metadata }: T, signal = this.#context.signal): Promise<void> {
    await this.#ledger.sync(signal);
    this.#ledger.remove(keyOf(metadata), metadata.uid);
    await this.#ledger.sync(signal);
  }

  /** Every replica does this, in case one dies first. The queue drops all but one. */
  enqueue({ key, id }: ObservedChange<State>): void {
    const name = parseKey(key);
    const { resource } = this.#objects;
    // Or a worker whose cache lags would find no object, or observe with an older one's probe.
    const version = this.#ledger.assignment(key)?.version;
    const versions = resource && version ? { [streamOf(resource, name.namespace)]: version } : {};
    this.#context.enqueue(name, { event: id, versions });
  }

  /** The worker that is replaced finishes its probes meanwhile. */
  work(concurrency: number): void {
    this.#retireWorker();
    this.#worker = this.#queue.work(this.#prober.handle, { concurrency });
  }

  problem(): string | undefined {
    return this.#worker?.problem();
  }

  [Symbol.dispose](): void {
    this.#retireWorker();
    this.#prober.cancelAll();
    this.#held.dispose();
  }

  #retireWorker(): void {
    this.#worker
      ?.[Symbol.asyncDispose]()
      .then(undefined, (err: unknown) =>
        this.#context.telemetry.log.warn({ err }, "cannot stop the observers' worker"),
      );
  }

  /**
   * Starts a key's turns again, in case they were lost with Redis or with a replica. If they were
   * not, its next turn comes before this one, and the earlier wins.
   */
  #resume(key: string): void {
    const assignment = this.#ledger.assignment(key);
    if (!assignment) return;
    const { intervalMs, tenant } = assignment.settings;
    const now = Date.now();
    this.#queue.addAfter(key, nextTurn(assignment.uid, intervalMs, now) - now, { tenant });
  }

  #reassigned(key: string): void {
    if (!this.#ledger.isLoaded) return;
    this.#prober.cancel(key);
    if (this.#ledger.assignment(key)) return;
    // A replica with a narrower scope may have removed it. Only a reconcile can tell.
    const name = parseKey(key);
    if (this.#objects.state(name.namespace) !== 'synced' || !this.#objects.get(name)) return;
    this.#context.enqueue(name, { priority: 'low' });
  }

  /** The writer hears of its own change before Redis does. */
  #whenStored(then: () => void): void {
    this.#ledger.sync(this.#context.signal).then(then, () => undefined);
  }
}
