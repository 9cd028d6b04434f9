import type { Clock } from '#base';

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

  /** Runs `list` when its turn comes. Thousands may wait, so one that waits holds next to nothing. */
  run(first: boolean, list: () => Promise<void>): Promise<void> {
    return new Promise((resolve) => {
      (first ? this.#first : this.#relists).push(() => resolve(this.#occupy(list)));
      this.#admit();
    });
  }

  async #occupy(list: () => Promise<void>): Promise<void> {
    let slow = 0;
    const cancel = this.#clock.after(slowMs, () => {
      this.#slow += slow = 1;
      this.#admit();
    });
    try {
      await list();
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
