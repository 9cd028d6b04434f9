import { setMaxListeners } from 'node:events';
import type { ObjectName } from 'coppice/kube';
import type { Source, SourceContext } from './source.ts';

/** Carries events from outside Kubernetes to one controller. Nothing that it accepts is dropped. */
export interface Channel {
  /** Give this to the controller's `sources`. */
  readonly source: Source;
  /** Resolves once the channel has taken `target`, which waits while it is full. */
  send(target: ObjectName, options?: { signal?: AbortSignal }): Promise<void>;
  /** Returns false, and takes nothing, if the channel is full. */
  trySend(target: ObjectName): boolean;
}

/**
 * A channel that holds up to `capacity` events, 1,024 by default, which the queue has yet to
 * confirm. It fills up before the controller starts, and while Redis is away. Once the controller
 * has stopped, sending fails.
 */
export function channel({ capacity = 1024 }: { capacity?: number } = {}): Channel {
  if (!(capacity >= 1)) throw new RangeError("a channel's capacity must be at least 1");
  return new BoundedChannel(capacity);
}

class BoundedChannel implements Channel {
  readonly #capacity: number;
  readonly #held: ObjectName[] = [];
  /** Senders waiting for room, in order. Each is called with an error, or to say that it is in. */
  readonly #senders = new Map<(error?: Error) => void, ObjectName>();
  #context: SourceContext | undefined;
  #pumping = false;
  #closed: Error | undefined;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  readonly source: Source = (context) => {
    if (this.#context) throw new Error('a channel feeds one controller; make another for this one');
    this.#context = context;
    void this.#pump();
    return { [Symbol.dispose]: () => this.#close() };
  };

  trySend({ namespace, name }: ObjectName): boolean {
    if (this.#closed) throw this.#closed;
    if (!name) throw new TypeError("an event on a channel needs an object's name");
    if (this.#held.length >= this.#capacity) return false;
    this.#held.push({ namespace, name });
    void this.#pump();
    return true;
  }

  async send(target: ObjectName, { signal }: { signal?: AbortSignal } = {}): Promise<void> {
    signal?.throwIfAborted();
    if (this.trySend(target)) return;
    await new Promise<void>((resolve, reject) => {
      const abort = () => settle(signal?.reason as Error);
      const settle = (error?: Error) => {
        this.#senders.delete(settle);
        signal?.removeEventListener('abort', abort);
        if (error) reject(error);
        else resolve();
      };
      this.#senders.set(settle, { ...target });
      if (signal) setMaxListeners(0, signal);
      signal?.addEventListener('abort', abort);
    });
  }

  async #pump(): Promise<void> {
    const context = this.#context;
    if (!context || this.#pumping) return;
    this.#pumping = true;
    try {
      while (this.#held.length > 0 && !this.#closed) {
        const count = this.#held.length;
        for (const target of this.#held) context.enqueue(target);
        await context.flush();
        this.#held.splice(0, count);
        for (const [settle, target] of this.#senders.entries().take(count)) {
          this.#held.push(target);
          settle();
        }
      }
    } catch {
      this.#close(); // A flush fails only when the controller stops.
    } finally {
      this.#pumping = false;
    }
  }

  #close(): void {
    this.#closed ??= new Error("cannot send: the channel's controller has stopped");
    for (const settle of this.#senders.keys()) settle(this.#closed);
  }
}
