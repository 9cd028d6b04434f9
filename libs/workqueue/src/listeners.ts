import type { Logger } from 'coppice/telemetry';

/** Users' callbacks. One that throws is logged, and keeps neither the others nor the caller back. */
export class Listeners<Args extends unknown[]> {
  readonly #entries = new Set<{ listener: (...args: Args) => void }>();
  readonly #log: Logger;

  constructor(log: Logger) {
    this.#log = log;
  }

  get size(): number {
    return this.#entries.size;
  }

  add(listener: (...args: Args) => void): Disposable {
    const entry = { listener };
    this.#entries.add(entry);
    return { [Symbol.dispose]: () => this.#entries.delete(entry) };
  }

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
