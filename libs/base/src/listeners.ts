interface ErrorLog {
  error(fields: object, message: string): void;
}

/** Callbacks that are called in the order in which they were added. */
export class Listeners<Args extends unknown[] = []> {
  readonly #entries = new Set<{ listener: (...args: Args) => void }>();
  readonly #log: ErrorLog;

  /** A listener that throws is reported to `log`, and stops neither the others nor the caller. */
  constructor(log: ErrorLog) {
    this.#log = log;
  }

  get size(): number {
    return this.#entries.size;
  }

  /** Dispose of the result to remove `listener`. A function added twice is called twice. */
  add(listener: (...args: Args) => void): Disposable {
    const entry = { listener };
    this.#entries.add(entry);
    return { [Symbol.dispose]: () => this.#entries.delete(entry) };
  }

  /** Calls every listener before it returns. It never throws. */
  emit(...args: Args): void {
    for (const { listener } of this.#entries) {
      try {
        listener(...args);
      } catch (err) {
        this.#log.error({ err }, 'a listener threw');
      }
    }
  }
}
