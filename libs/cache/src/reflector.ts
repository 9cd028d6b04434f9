import { backoffMs, sleep } from '#base';
import {
  ApiError,
  ExpiredError,
  ForbiddenError,
  UnknownKindError,
  type KubeClient,
  type KubeObject,
  type Resource,
  type SelectOptions,
} from 'coppice/kube';
import type { Telemetry } from 'coppice/telemetry';
import type { ListGate } from './list-gate.ts';
import type { CacheCounters } from './metrics.ts';
import type { StreamState } from './state.ts';
import type { Store } from './store.ts';

/** What all reflectors of one kind have in common. */
export interface ReflectorHost<T extends KubeObject> {
  readonly client: KubeClient;
  readonly gate: ListGate;
  readonly pageSize: number;
  readonly telemetry: Telemetry;
  readonly counters: CacheCounters;
  readonly store: Store<T>;
  readonly select: SelectOptions;
  readonly prepare: (object: T) => T;
  /** The kind, for metrics. */
  readonly label: string;
  /** Whether the store already holds all of `namespace`, from an earlier stream. */
  carries(namespace: string): boolean;
  stateChanged(reflector: Reflector<T>, resumed: boolean): void;
  advanced(): void;
}

/** A right just granted can take some milliseconds to be in effect, so retries begin at once. */
const retry = { baseMs: 10, maxMs: 15_000 };
/** After about two seconds of failures, the cause is no longer a passing one. */
const patience = 8;

/** Keeps one namespace of the store, or all of it, equal to the server: a list, then watches. */
export class Reflector<T extends KubeObject> {
  /** Missing for a stream of the whole cluster. */
  readonly namespace: string | undefined;
  state: StreamState = 'syncing';
  /** Whether it has ever listed. */
  filled = false;
  /** The store reflects every change up to this resource version. */
  version = '';
  /** When it last stopped being `synced`, or began. */
  troubledSince: number;
  readonly #host: ReflectorHost<T>;
  readonly #resource: Resource;
  readonly #stop = new AbortController();
  #mustList = true;
  /** Whether it has been `synced`, and has since at worst had to resume its watch. */
  #unbroken = false;
  #failures = 0;

  constructor(host: ReflectorHost<T>, resource: Resource, namespace: string | undefined) {
    this.#host = host;
    this.#resource = resource;
    this.namespace = namespace;
    this.troubledSince = host.telemetry.clock.now();
    void this.#run();
  }

  /** From this call on it never touches the store. */
  stop(): void {
    this.#stop.abort('stopped');
  }

  async #run(): Promise<void> {
    const { signal } = this.#stop;
    let paged = true;
    while (!this.#stopped()) {
      try {
        if (this.#mustList) await this.#host.gate.run(this.#isNew(), () => this.#list(paged));
        paged = true;
        await this.#watch();
      } catch (error) {
        if (this.#stopped()) return;
        // Pages that expired once may again; a list in one piece cannot.
        if (this.#mustList && error instanceof ExpiredError) paged = false;
        this.#fail(error);
      }
      if (this.#failures > 0)
        await sleep(this.#host.telemetry.clock, backoffMs(this.#failures, retry), signal);
    }
  }

  #stopped(): boolean {
    return this.#stop.signal.aborted;
  }

  /** Whether its list goes first. One that has failed does so only while a grant may be on its way. */
  #isNew(): boolean {
    const awaitingGrant = this.state === 'forbidden' && this.#failures < patience;
    return !this.filled && (this.state === 'syncing' || awaitingGrant);
  }

  async #list(paged: boolean): Promise<void> {
    const host = this.#host;
    const { signal } = this.#stop;
    const options = {
      ...host.select,
      namespace: this.namespace,
      pageSize: paged ? host.pageSize : 0,
      signal,
    };
    const list = await host.client.list<T>(this.#resource, options);
    signal.throwIfAborted();
    host.counters.lists.inc({ kind: host.label, cause: this.filled ? 'relist' : 'first' });
    this.version = list.resourceVersion;
    host.store.replace(
      this.namespace,
      { items: list.items.map(host.prepare), version: this.version },
      (namespace) => !this.filled && !host.carries(namespace),
    );
    this.filled = true;
    this.#mustList = false;
    this.#setState('synced');
    host.advanced();
  }

  async #watch(): Promise<void> {
    const host = this.#host;
    const { clock } = host.telemetry;
    const { signal } = this.#stop;
    let openedAt = Infinity;
    const events = host.client.watch<T>(this.#resource, {
      ...host.select,
      namespace: this.namespace,
      resourceVersion: this.version,
      signal,
      onOpen: () => {
        openedAt = clock.now();
        this.#setState('synced');
      },
    });
    try {
      for await (const event of events) {
        signal.throwIfAborted();
        if (event.type === 'DELETED') host.store.delete(host.prepare(event.object));
        else if (event.type !== 'BOOKMARK') host.store.put(host.prepare(event.object));
        this.version = event.object.metadata.resourceVersion ?? this.version;
        this.#failures = 0;
        host.advanced();
      }
    } finally {
      if (clock.now() - openedAt >= 1000) this.#failures = 0;
    }
    // A server that ends each watch at once must not be asked in a tight loop.
    if (clock.now() - openedAt < 1000) this.#failures++;
  }

  #fail(error: unknown): void {
    const { counters, label, telemetry } = this.#host;
    this.#failures++;
    const tooNew =
      error instanceof ApiError &&
      error.details.causes?.some(({ reason }) => reason === 'ResourceVersionTooLarge');
    const expired = error instanceof ExpiredError || tooNew;
    const state = stateAfter(error);
    counters.errors.inc({ kind: label, cause: expired ? 'expired' : state });
    if (expired) [this.#mustList, this.#unbroken] = [true, false];
    if (this.#failures === patience) {
      telemetry.log.warn(
        { err: error, namespace: this.namespace, state },
        'a watch keeps failing; still trying',
      );
    }
    // A first list whose pages expired has met no fault yet.
    if (!expired || this.filled) this.#setState(state);
  }

  #setState(state: StreamState): void {
    if (state === this.state || this.#stopped()) return;
    if (this.state === 'synced') this.troubledSince = this.#host.telemetry.clock.now();
    this.state = state;
    const resumed = state === 'synced' && this.#unbroken;
    if (state !== 'disconnected') this.#unbroken = state === 'synced';
    this.#host.stateChanged(this, resumed);
  }
}

export function stateAfter(error: unknown): StreamState {
  if (error instanceof UnknownKindError) return 'kind-missing';
  return error instanceof ForbiddenError ? 'forbidden' : 'disconnected';
}
