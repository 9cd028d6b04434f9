import type { Clock } from 'coppice/telemetry';

/** A list that has taken this long no longer keeps a first list waiting. */
const slowMs = 2_000;
/** However slow they are, no more than this many times the limit are in flight. */
const overflow = 4;

/**
 * Bounds the lists in flight. A namespace's first list goes before relists, and the newest first,
 * so one that has just been added waits neither for a mass relist nor for a large start-up. A
 * quarter of the places are closed to relists, and a slow list gives its place up.
 */
export class ListGate {
  readonly #limit: number;
  readonly #relistLimit: number;
  readonly #clock: Clock;
  readonly #first: (() => void)[] = [];
  readonly #relists: (() => void)[] = [];
  #running = 0;
  #slow = 0;

  constructor(limit: number, clock: Clock) {
    this.#limit = limit;
    this.#relistLimit = Math.max(Math.floor(limit * 0.75), 1);
    this.#clock = clock;
  }

  /** Runs `list` when its turn comes, unless `signal` has aborted by then. */
  async run<R>(first: boolean, signal: AbortSignal, list: () => Promise<R>): Promise<R> {
    await new Promise<void>((resolve) => {
      (first ? this.#first : this.#relists).push(resolve);
      this.#admit();
    });
    let slow = 0;
    const cancel = this.#clock.after(slowMs, () => {
      this.#slow += slow = 1;
      this.#admit();
    });
    try {
      signal.throwIfAborted();
      return await list();
    } finally {
      cancel();
      this.#slow -= slow;
      this.#running--;
      this.#admit();
    }
  }

  #admit(): void {
    while (this.#running < Math.min(this.#limit + this.#slow, this.#limit * overflow)) {
      const next =
        this.#first.pop() ??
        (this.#running < this.#relistLimit ? this.#relists.shift() : undefined);
      if (!next) return;
      this.#running++;
      next();
    }
  }
}
