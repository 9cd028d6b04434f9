import { Waiters } from '#base';
import type { ObjectName } from 'coppice/kube';
import type { Source, SourceContext } from './source.ts';

/** Carries events from outside Kubernetes to one controller. It drops nothing that it accepts. */
export interface Channel {
  /** Give this to the controller's `sources`. */
  readonly source: Source;
  /**
   * Resolves once the channel has accepted `target`, which waits while it is full. Rejects if the
   * controller has stopped, and on a standby with no shared queue, where the key would not run.
   */
  send(target: ObjectName, options?: { signal?: AbortSignal }): Promise<void>;
  /** Returns false, and accepts nothing, if the channel is full. Throws where `send` rejects. */
  trySend(target: ObjectName): boolean;
}

/**
 * A channel that buffers up to `capacity` events, 1,024 by default, which the queue has yet to
 * confirm. It fills up before the controller starts, and while Redis is away. Throws `RangeError`
 * for a capacity below 1.
 */
export function channel({ capacity = 1024 }: { capacity?: number } = {}): Channel {
  if (!(capacity >= 1)) throw new RangeError("a channel's capacity must be at least 1");
  return new BoundedChannel(capacity);
}

const cause = { type: 'channel' };

class BoundedChannel implements Channel {
  readonly #capacity: number;
  readonly #buffer: ObjectName[] = [];
  /** Senders that wait for room. They are checked in the order in which they came. */
  readonly #senders = new Waiters();
  #standbyReason: SourceContext['standbyReason'] | undefined;
  #context: SourceContext | undefined;
  #isForwarding = false;
  #hasStopped = false;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  readonly #prepare: NonNullable<Source['prepare']> = ({ standbyReason }) => {
    this.#standbyReason = standbyReason;
  };

  readonly source: Source = Object.assign((context: SourceContext) => this.#attach(context), {
    prepare: this.#prepare,
  });

  trySend({ namespace, name }: ObjectName): boolean {
    const refusal = this.#refusal();
    if (refusal) throw refusal;
    if (!name) throw new TypeError("an event on a channel needs an object's name");
    if (this.#buffer.length >= this.#capacity) return false;
    this.#buffer.push({ namespace, name });
    void this.#forward();
    return true;
  }

  async send({ namespace, name }: ObjectName, { signal }: { signal?: AbortSignal } = {}) {
    const target = { namespace, name };
    signal?.throwIfAborted();
    if (this.trySend(target)) return;
    let refusal: Error | undefined;
    await this.#senders.until(
      () => (refusal = this.#refusal()) !== undefined || this.trySend(target),
      { signal },
    );
    if (refusal) throw refusal;
  }

  #refusal(): Error | undefined {
    // The controller takes no more keys once its signal aborts, though its last runs go on.
    const hasStopped = this.#hasStopped || this.#context?.signal.aborted;
    const stopped = hasStopped ? "the channel's controller has stopped" : undefined;
    const reason = this.#standbyReason?.() ?? stopped;
    return reason === undefined ? undefined : new Error(`cannot send: ${reason}`);
  }

  /** A controller on the leader's queue attaches once in each term. */
  #attach(context: SourceContext): Disposable {
    if (this.#context) throw new Error('a channel feeds one controller; make another for this one');
    this.#context = context;
    this.#hasStopped = false;
    this.#prepare(context);
    void this.#forward();
    return {
      [Symbol.dispose]: () => {
        this.#context = undefined;
        this.#stop();
      },
    };
  }

  async #forward(): Promise<void> {
    if (this.#isForwarding) return;
    this.#isForwarding = true;
    try {
      while (this.#context && this.#buffer.length > 0) {
        const count = this.#buffer.length;
        for (const target of this.#buffer) this.#context.enqueue(target, { cause });
        await this.#context.flush();
        this.#buffer.splice(0, count);
        this.#senders.recheck();
      }
    } catch {
      this.#stop(); // A flush fails only when the controller stops.
    } finally {
      this.#isForwarding = false;
    }
  }

  #stop(): void {
    this.#hasStopped = true;
    this.#senders.recheck();
  }
}
