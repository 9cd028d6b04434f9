import { untilAborted } from '#base';
import { lead, type ElectionOptions, type Term } from 'coppice/kube';
import { createTelemetry, type Telemetry } from 'coppice/telemetry';
import type { QueueBackend, QueueOptions, SharedMap, Workqueue } from '../contract.ts';
import { idOf, type QueueId } from '../identity.ts';
import { Runner, type KeyLock } from '../runner.ts';
import { exportStatuses } from '../status.ts';
import { MemoryMap } from './map.ts';
import { MemoryQueue } from './queue.ts';

export interface MemoryQueuesOptions {
  /**
   * The Lease that a replica must hold to run keys. The others queue theirs and stand by. Pass
   * `false` only where a second process can never run, not even during an upgrade. To share an
   * election of your own, pass a function that calls `work` in each term until it is disposed of.
   * The campaign begins at the first `work()` on a queue, so an unused back end takes no Lease.
   */
  lease:
    | Pick<ElectionOptions, 'client' | 'namespace' | 'name' | 'durationMs'>
    | ((work: (term: Term) => Promise<void>) => Disposable)
    | false;
  /** The namespace that the operator runs in, for the metrics' labels: by default the Lease's. */
  namespace?: string;
  telemetry?: Partial<Telemetry>;
}

/**
 * Queues that live in this process, for an operator that runs without Redis. Every replica takes
 * adds, and only the leader runs keys. It never throws.
 */
export function memoryQueues(options: MemoryQueuesOptions): QueueBackend {
  return new MemoryBackend(options);
}

class MemoryBackend implements QueueBackend {
  readonly #queues = new Map<string, MemoryQueue>();
  readonly #maps = new Map<string, MemoryMap>();
  readonly #telemetry: Telemetry;
  readonly #namespace: string | undefined;
  readonly #stop = new AbortController();
  readonly #lease: MemoryQueuesOptions['lease'];
  #serving: Promise<void> | undefined;
  #lock: KeyLock | undefined;
  #closing: Promise<void> | undefined;

  constructor({ lease, namespace, telemetry }: MemoryQueuesOptions) {
    this.#namespace = namespace ?? (typeof lease === 'object' ? lease.namespace : undefined);
    this.#telemetry = createTelemetry(telemetry);
    this.#lease = lease;
    if (lease === false) this.#serving = this.#campaign();
  }

  queue(name: string, options?: QueueOptions): Workqueue {
    const id = this.#identify('queue', name);
    let queue = this.#queues.get(name);
    if (!queue) {
      queue = new MemoryQueue(new Runner(id, options, this.#telemetry), () => {
        this.#serving ??= this.#campaign();
      });
      this.#queues.set(name, queue);
      if (this.#lock) queue.serve(this.#lock);
    }
    return queue.open();
  }

  sharedMap(name: string): SharedMap {
    this.#identify('map', name);
    const map = this.#maps.get(name) ?? new MemoryMap(this.#telemetry.log.child({ map: name }));
    this.#maps.set(name, map);
    return map.open();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  #identify(what: 'queue' | 'map', name: string): QueueId {
    const id = idOf(what, name, this.#namespace);
    if (this.#closing) throw new Error(`cannot open ${what} "${name}": the back end is closed`);
    return id;
  }

  /** Runs keys in each term, until the back end closes. */
  async #campaign(): Promise<void> {
    const lease = this.#lease;
    const { signal } = this.#stop;
    if (lease === false) return this.#serve({ signal, assertHeld: () => signal.throwIfAborted() });
    if (typeof lease !== 'function') {
      return lead({ ...lease, signal, telemetry: this.#telemetry }, (term) => this.#serve(term));
    }
    let serving: Promise<void> | undefined;
    using _campaign = lease((term) => (serving = this.#serve(term)));
    await untilAborted(signal);
    await serving;
  }

  /** Only the leader exports the depth: a standby's keys are copies, which nobody is waiting for. */
  async #serve(lock: KeyLock): Promise<void> {
    using _gauges = exportStatuses(this.#telemetry.metrics, () =>
      Promise.resolve([...this.#queues.values()].map((queue) => queue.status())),
    );
    this.#lock = lock;
    for (const queue of this.#queues.values()) queue.serve(lock);
    await untilAborted(AbortSignal.any([lock.signal, this.#stop.signal]));
    await Promise.all(this.#queues.values().map((queue) => queue.runsEnded()));
  }

  async #close(): Promise<void> {
    await Promise.all(this.#queues.values().map((queue) => queue[Symbol.asyncDispose]()));
    this.#stop.abort(new Error('the queues are closed'));
    await this.#serving;
  }
}
