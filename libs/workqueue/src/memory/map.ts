import { Listeners } from '#base';
import type { Logger } from 'coppice/telemetry';
import type { SharedMap } from '../contract.ts';

/** A map that this process shares with nobody. */
export class MemoryMap {
  readonly #values = new Map<string, string>();
  readonly #listeners: Listeners<[string, string | undefined]>;

  constructor(log: Logger) {
    this.#listeners = new Listeners(log);
  }

  /** A view of the map. Disposing of it removes the listeners that were added through it. */
  open(): SharedMap {
    const own = new Set<Disposable>();
    return {
      get: (key) => this.#values.get(key),
      entries: () => this.#values.entries(),
      set: (key, value) => {
        if (this.#values.get(key) === value) return;
        if (value === undefined) this.#values.delete(key);
        else this.#values.set(key, value);
        this.#listeners.emit(key, value);
      },
      flush: () => Promise.resolve(),
      onChange: (listener) => {
        const registration = this.#listeners.add(listener);
        own.add(registration);
        return {
          [Symbol.dispose]() {
            own.delete(registration);
            registration[Symbol.dispose]();
          },
        };
      },
      [Symbol.asyncDispose]() {
        for (const registration of own) registration[Symbol.dispose]();
        return Promise.resolve();
      },
    };
  }
}
