/** Callbacks that can each be removed by disposal. */
export class Listeners<Args extends unknown[] = []> {
  readonly #listeners = new Set<(...args: Args) => void>();

  add(listener: (...args: Args) => void): Disposable {
    this.#listeners.add(listener);
    return { [Symbol.dispose]: () => this.#listeners.delete(listener) };
  }

  call(...args: Args): void {
    for (const listener of this.#listeners) listener(...args);
  }
}
