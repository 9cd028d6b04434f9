import { setImmediate } from 'node:timers/promises';
import { keyOf, type KubeObject } from 'coppice/kube';
import type { Logger } from 'coppice/telemetry';
import type { CacheEvent, EventHandler } from './event.ts';

/** Once a waiting handler is this far behind, each object's events are merged, which bounds them. */
const mergeFrom = 1024;
/** A long replay lets I/O run after this many events. */
const turnLength = 512;

interface Letter<T> {
  event: CacheEvent<T>;
  /** Whether the handler is not synced until it has had this. */
  readonly initial: boolean;
}

/** One handler's own queue of events, so that it holds up neither the watch nor another handler. */
export class Mailbox<T extends KubeObject> {
  readonly #handler: EventHandler<T>;
  readonly #log: Logger;
  readonly #onSynced: () => void;
  readonly #letters = new Set<Letter<T>>();
  readonly #latest = new Map<string, Letter<T>>();
  /** Initial objects not yet handled, by namespace. */
  readonly #owed = new Map<string, number>();
  #draining = false;
  /** Whether the handler is at work on a promise. One that never waits never falls behind. */
  #busy = false;

  constructor(handler: EventHandler<T>, log: Logger, onSynced: () => void) {
    this.#handler = handler;
    this.#log = log;
    this.#onSynced = onSynced;
  }

  /** Whether the handler has yet to be given an initial object, of `namespace` or of any. */
  owes(namespace?: string): boolean {
    return namespace === undefined ? this.#owed.size > 0 : this.#owed.has(namespace);
  }

  post(event: CacheEvent<T>): void {
    const key = keyOf(event.object.metadata);
    const waiting =
      this.#busy && this.#letters.size >= mergeFrom ? this.#latest.get(key) : undefined;
    if (waiting && (waiting.event.type === 'add' || waiting.event.type === 'update')) {
      const merged = merge(waiting.event, event);
      if (merged) waiting.event = merged;
      else this.#settle(this.#take(waiting));
      return;
    }
    const letter = { event, initial: event.initial };
    this.#letters.add(letter);
    this.#latest.set(key, letter);
    if (letter.initial) this.#count(letter, 1);
    if (this.#draining) return;
    this.#draining = true;
    queueMicrotask(() => void this.#drain());
  }

  /** Drops the events that are waiting. */
  clear(): void {
    this.#letters.clear();
    this.#latest.clear();
  }

  async #drain(): Promise<void> {
    let handled = 0;
    for (const letter of this.#letters) {
      const { event } = this.#take(letter);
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
      this.#settle(letter);
      if (++handled % turnLength === 0) await setImmediate();
    }
    this.#draining = false;
  }

  #take(letter: Letter<T>): Letter<T> {
    const key = keyOf(letter.event.object.metadata);
    this.#letters.delete(letter);
    if (this.#latest.get(key) === letter) this.#latest.delete(key);
    return letter;
  }

  #settle(letter: Letter<T>): void {
    if (letter.initial && this.#count(letter, -1) === 0) this.#onSynced();
  }

  #count({ event }: Letter<T>, by: number): number {
    const namespace = event.object.metadata.namespace ?? '';
    const owed = (this.#owed.get(namespace) ?? 0) + by;
    if (owed === 0) this.#owed.delete(namespace);
    else this.#owed.set(namespace, owed);
    return owed;
  }
}

/** One event with the effect of an add or update followed by `next`, or none if they cancel out. */
function merge<T>(first: CacheEvent<T>, next: CacheEvent<T>): CacheEvent<T> | undefined {
  if (next.type === 'update') return { ...first, object: next.object, version: next.version };
  return first.type === 'add' ? undefined : next;
}
