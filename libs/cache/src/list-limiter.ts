import type { Clock } from '#base';

/** A list that has taken this long no longer keeps a first list waiting. */
const slowMs = 2_000;
/** However slow they are, no more than this many times the limit are in flight. */
const overflow = 4;

interface WaitingList {
  readonly owner: object;
  readonly start: () => void;
}

/**
 * Bounds the lists in flight. A namespace's first list goes before relists, and the newest first,
 * so one that has just been added waits neither for a mass relist nor for a large start-up.
 * Relists may use three quarters of the limit, and a slow list stops counting against it.
 */
export class ListLimiter {
  readonly #limit: number;
  readonly #relistLimit: number;
  readonly #clock: Clock;
  readonly #prioritized: WaitingList[] = [];
  readonly #first: WaitingList[] = [];
  readonly #relists: WaitingList[] = [];
  #running = 0;
  #slow = 0;

  constructor(limit: number, clock: Clock) {
    this.#limit = limit;
    this.#relistLimit = Math.max(Math.floor(limit * 0.75), 1);
    this.#clock = clock;
  }

  /** Runs `list` when there is room. `owner` identifies it to `prioritize`. */
  run(owner: object, isFirst: boolean, list: () => Promise<void>): Promise<void> {
    return new Promise((resolve) => {
      const start = () => resolve(this.#occupy(list));
      (isFirst ? this.#first : this.#relists).push({ owner, start });
      this.#admit();
    });
  }

  /** Starts the list of `owner`, if it has one waiting, before all that are not prioritized. */
  prioritize(owner: object): void {
    for (const lists of [this.#first, this.#relists]) {
      const index = lists.findIndex((it) => it.owner === owner);
      if (index >= 0) this.#prioritized.push(...lists.splice(index, 1));
    }
    this.#admit();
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
        this.#prioritized.shift() ??
        this.#first.pop() ??
        (this.#running < this.#relistLimit ? this.#relists.shift() : undefined);
      if (!next) return;
      this.#running++;
      next.start();
    }
  }
}
