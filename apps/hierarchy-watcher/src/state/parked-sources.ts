import { backoffMs, sleep } from '#base';
import type { Runtime } from 'coppice/controller';
import type { KubeObject, Resource } from 'coppice/kube';
import { LRUCache } from 'lru-cache';
import type { ObjectSummary } from '../plan/summary.ts';

export type ReadSource = () => Promise<ObjectSummary | undefined>;

export interface ParkedSourcesOptions {
  readonly resource: Resource;
  readonly isParked: (namespace: string) => boolean;
  /** Called when a source that has been read may be different. */
  readonly report: (namespace: string) => void;
  /** Is shown each whole object of every parked namespace, and each later version of one. */
  readonly reader?: {
    visit(object: KubeObject): void;
    /** Called once it has been shown all of a namespace, or when that has taken too long. */
    stopWaiting(namespace: string): void;
  };
}

interface NamespaceWatch {
  readonly stop: AbortController;
  /** Set while it is open: what tells its answers from an earlier watch's, and the names read. */
  open?: { readonly id: number; readonly names: Set<string> };
}

/** One that is forgotten costs a read. */
const maxAnswers = 2000;
/** Other tenants wait for the reader, and a parked namespace can be of any size. */
const longestWaitMs = 10_000;
/** The server builds a whole page at once, and these objects may be large. */
const pageSize = 100;
const backoff = { baseMs: 250, maxMs: 15_000 };

/**
 * The sources of one resource in parked namespaces. Each is read when a copy needs it, and a watch
 * that keeps no object says when to read it again. So parking delays no revocation.
 */
export class ParkedSources implements Disposable {
  readonly #runtime: Pick<Runtime, 'client' | 'telemetry' | 'signal'>;
  readonly #options: ParkedSourcesOptions;
  readonly #watches = new Map<string, NamespaceWatch>();
  readonly #answers = new LRUCache<string, ReturnType<ReadSource>>({ max: maxAnswers });
  #lastId = 0;

  constructor(
    runtime: Pick<Runtime, 'client' | 'telemetry' | 'signal'>,
    options: ParkedSourcesOptions,
  ) {
    this.#runtime = runtime;
    this.#options = options;
  }

  /** Calls `read`, unless the namespace is parked and the source has not changed since the last call. */
  get(namespace: string, name: string, read: ReadSource): ReturnType<ReadSource> {
    if (!this.#watches.has(namespace) && this.#options.isParked(namespace)) this.#start(namespace);
    const open = this.#watches.get(namespace)?.open;
    if (!open) return read();
    open.names.add(name);
    const key = `${open.id}/${name}`;
    const known = this.#answers.get(key);
    if (known) return known;
    const answer = read();
    this.#answers.set(key, answer);
    answer.catch(() => this.#answers.delete(key));
    return answer;
  }

  /** Call it when a namespace may have been parked, or have stopped being so. */
  recheck(namespace: string): void {
    const { isParked, reader } = this.#options;
    if (!isParked(namespace)) {
      this.#watches.get(namespace)?.stop.abort();
      this.#watches.delete(namespace);
    } else if (reader && !this.#watches.has(namespace)) this.#start(namespace);
  }

  [Symbol.dispose](): void {
    for (const { stop } of this.#watches.values()) stop.abort();
    this.#watches.clear();
  }

  #start(namespace: string): void {
    const watch = { stop: new AbortController() };
    this.#watches.set(namespace, watch);
    void this.#keepWatching(namespace, watch);
  }

  async #keepWatching(namespace: string, watch: NamespaceWatch): Promise<void> {
    const { clock, log } = this.#runtime.telemetry;
    const signal = AbortSignal.any([this.#runtime.signal, watch.stop.signal]);
    const { isParked, reader } = this.#options;
    void sleep(clock, longestWaitMs, signal).then(() => {
      if (!signal.aborted) reader?.stopWaiting(namespace);
    });
    for (let failures = 0; !signal.aborted && isParked(namespace); failures++) {
      const attempt = new AbortController();
      try {
        await this.#watch(namespace, watch, AbortSignal.any([signal, attempt.signal]));
      } catch (err) {
        log.debug({ err, namespace }, 'the watch of a parked namespace has ended');
      }
      attempt.abort();
      if (watch.open) failures = 0;
      watch.open = undefined;
      await sleep(clock, backoffMs(failures + 1, backoff), signal);
    }
    if (this.#watches.get(namespace) === watch) this.#watches.delete(namespace);
  }

  async #watch(namespace: string, watch: NamespaceWatch, signal: AbortSignal): Promise<void> {
    const { client } = this.#runtime;
    const { resource, report, reader } = this.#options;
    const options = { namespace, metadataOnly: true, signal };
    const { resourceVersion } = await client.list(resource, { ...options, limit: 1 });
    // The list goes on beside the watch, since revocations must not wait for it.
    const listFailure = new AbortController();
    this.#showAll(namespace, signal).catch((error: unknown) => listFailure.abort(error));
    const open = { id: ++this.#lastId, names: new Set<string>() };
    const onOpen = () => {
      watch.open = open;
      // What was read before this watch began may have changed unseen.
      report(namespace);
    };
    const events = client.watch(resource, {
      ...{ namespace, metadataOnly: !reader, resourceVersion, onOpen },
      signal: AbortSignal.any([signal, listFailure.signal]),
    });
    for await (const event of events) {
      if (event.type === 'BOOKMARK') continue;
      reader?.visit(event.object);
      if (!open.names.delete(event.object.metadata.name)) continue;
      this.#answers.delete(`${open.id}/${event.object.metadata.name}`);
      report(namespace);
    }
  }

  async #showAll(namespace: string, signal: AbortSignal): Promise<void> {
    const { resource, reader } = this.#options;
    if (!reader) return;
    const options = { namespace, pageSize, signal };
    await this.#runtime.client.listEach(resource, options, (it) => reader.visit(it));
    reader.stopWaiting(namespace);
  }
}
