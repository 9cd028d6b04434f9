/**
 * Bounds the lists in flight. A namespace's first list goes before relists, and the newest first,
 * so one that has just been added waits neither for a mass relist nor for a large start-up. A
 * quarter of the places are closed to relists, so slow ones cannot hold it up either.
 */
export class ListGate {
  readonly #limit: number;
  readonly #relistLimit: number;
  readonly #first: (() => void)[] = [];
  readonly #relists: (() => void)[] = [];
  #running = 0;

  constructor(limit: number) {
    this.#limit = limit;
    this.#relistLimit = Math.max(Math.floor(limit * 0.75), 1);
  }

  /** Runs `list` when its turn comes, unless `signal` has aborted by then. */
  async run<R>(first: boolean, signal: AbortSignal, list: () => Promise<R>): Promise<R> {
    await new Promise<void>((resolve) => {
      (first ? this.#first : this.#relists).push(resolve);
      this.#admit();
    });
    try {
      signal.throwIfAborted();
      return await list();
    } finally {
      this.#running--;
      this.#admit();
    }
  }

  #admit(): void {
    while (this.#running < this.#limit) {
      const next =
        this.#first.pop() ??
        (this.#running < this.#relistLimit ? this.#relists.shift() : undefined);
      if (!next) return;
      this.#running++;
      next();
    }
  }
}
