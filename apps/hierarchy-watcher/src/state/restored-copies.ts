import type { Clock } from '#base';
import { LRUCache } from 'lru-cache';
import { restoreLeftMs } from '../plan/restored.ts';

/** A restore counts as over once no copy has come, and no tree has changed, for this long. */
const quietMs = 60_000;
const maxCopies = 200_000;

/** A copy, or anything else that the watcher makes from a source, such as a budget's ResourceQuota. */
export interface DerivedObject {
  readonly metadata: { readonly uid?: string };
  /** When it was created, if it may be a restored one. */
  readonly copy: { readonly restoredAt?: string };
}

/** Decides whether a restored copy that has no source is to wait for it, since any may come first. */
export class RestoredCopies {
  readonly #clock: Clock;
  /** Whole seconds, as timestamps have. An older copy that is not the watcher's may be HNC's. */
  readonly #startedAt = Math.floor(Date.now() / 1000) * 1000;
  /** By uid. A write of the watcher's can hide that a copy was restored, so that is remembered. */
  readonly #copies = new LRUCache<string, { createdAt: string; hasHadSource: boolean }>({
    maxSize: maxCopies,
    sizeCalculation: () => 1,
  });
  #lastArrival = -Infinity;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** A large restore can bring nothing but namespaces, anchors and hierarchies for minutes. */
  noteProgress(): void {
    const now = this.#clock.now();
    if (now < this.#lastArrival + quietMs) this.#lastArrival = now;
  }

  /** From now on, the copy goes as soon as its source does. */
  noteSource(copy: DerivedObject): void {
    const known = this.#find(copy);
    if (known) known.hasHadSource = true;
  }

  /** How much longer a copy with no source is kept: 0 unless it is part of a restore under way. */
  waitMs(copy: DerivedObject): number {
    const known = this.#find(copy);
    if (!known || known.hasHadSource) return 0;
    const untilQuietMs = this.#lastArrival + quietMs - this.#clock.now();
    return Math.max(
      0,
      Math.ceil(Math.min(untilQuietMs, restoreLeftMs(known.createdAt, Date.now()))),
    );
  }

  #find({ metadata: { uid = '' }, copy: { restoredAt: createdAt } }: DerivedObject) {
    const known = this.#copies.get(uid);
    if (known || !createdAt || Date.parse(createdAt) < this.#startedAt) return known;
    if (restoreLeftMs(createdAt, Date.now()) <= 0) return undefined;
    const arrived = { createdAt, hasHadSource: false };
    this.#copies.set(uid, arrived);
    this.#lastArrival = this.#clock.now();
    return arrived;
  }
}
