import { setImmediate } from 'node:timers/promises';
import { keyOf, type KubeObject } from 'coppice/kube';
import type { Logger } from 'coppice/telemetry';
import type { CacheEvent, EventHandler } from './event.ts';
import { outsideReading } from './reading-namespace.ts';

/** Once a waiting handler is this far behind, each object's events are merged, which bounds them. */
const mergeFrom = 1024;
/** A long replay lets I/O run after this many events. */
const eventsPerYield = 512;

interface QueuedEvent<T> {
  event: CacheEvent<T>;
  /** Whether the handler counts as synced only after it has handled this. */
  readonly initial: boolean;
}

/** One handler's own queue of events, so that a slow one delays neither the watch nor another handler. */
export class HandlerQueue<T extends KubeObject> {
  readonly #handler: EventHandler<T>;
  readonly #log: Logger;
  readonly #onSynced: () => void;
  readonly #events = new Set<QueuedEvent<T>>();
  readonly #latest = new Map<string, QueuedEvent<T>>();
  /** Initial objects not yet handled, by namespace. */
  readonly #initialCounts = new Map<string, number>();
  #draining = false;
  /** Whether the handler's promise is pending. A synchronous handler never falls behind. */
  #busy = false;

  constructor(handler: EventHandler<T>, log: Logger, onSynced: () => void) {
    this.#handler = handler;
    this.#log = log;
    this.#onSynced = onSynced;
  }

  /** Whether the handler has yet to be given an initial object, of `namespace` or of any. */
  hasInitialEvents(namespace?: string): boolean {
    return namespace === undefined
      ? this.#initialCounts.size > 0
      : this.#initialCounts.has(namespace);
  }

  push(event: CacheEvent<T>): void {
    const key = keyOf(event.object.metadata);
    const waiting =
      this.#busy && this.#events.size >= mergeFrom ? this.#latest.get(key) : undefined;
    if (waiting && (waiting.event.type === 'add' || waiting.event.type === 'update')) {
      const merged = merge(waiting.event, event);
      if (merged) waiting.event = merged;
      else this.#finish(this.#take(waiting));
      return;
    }
    const queued = { event, initial: event.initial };
    this.#events.add(queued);
    this.#latest.set(key, queued);
    if (queued.initial) this.#count(queued, 1);
    if (this.#draining) return;
    this.#draining = true;
    outsideReading(() => queueMicrotask(() => void this.#drain()));
  }

  /** Drops the events that are waiting. */
  clear(): void {
    this.#events.clear();
    this.#latest.clear();
  }

  async #drain(): Promise<void> {
    let handled = 0;
    for (const queued of this.#events) {
      const { event } = this.#take(queued);
      try {
        const result = this.#handler(event);
        this.#busy = result instanceof Promise;
        if (this.#busy) await result;
      } catch (err) {
        this.#log.error(
          { err, key: keyOf(event.object.metadata), event: event.type },
          'an event handler failed',
        );
      }
      this.#busy = false;
      this.#finish(queued);
      if (++handled % eventsPerYield === 0) await setImmediate();
    }
    this.#draining = false;
  }

  #take(queued: QueuedEvent<T>): QueuedEvent<T> {
    const key = keyOf(queued.event.object.metadata);
    this.#events.delete(queued);
    if (this.#latest.get(key) === queued) this.#latest.delete(key);
    return queued;
  }

  #finish(queued: QueuedEvent<T>): void {
    if (queued.initial && this.#count(queued, -1) === 0) this.#onSynced();
  }

  #count({ event }: QueuedEvent<T>, by: number): number {
    const namespace = event.object.metadata.namespace ?? '';
    const count = (this.#initialCounts.get(namespace) ?? 0) + by;
    if (count === 0) this.#initialCounts.delete(namespace);
    else this.#initialCounts.set(namespace, count);
    return count;
  }
}

/** One event with the effect of an add or update followed by `next`, or none if they cancel out. */
function merge<T>(first: CacheEvent<T>, next: CacheEvent<T>): CacheEvent<T> | undefined {
  if (next.type === 'update') return { ...first, object: next.object, version: next.version };
  return first.type === 'add' ? undefined : next;
}
