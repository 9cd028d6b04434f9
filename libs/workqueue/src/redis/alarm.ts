import type { Clock } from '#base';

/** A loop's sleep, which others can cut short. A ring while the loop is awake skips its next sleep. */
export class Alarm {
  readonly #clock: Clock;
  #rung = false;
  #wake: (() => void) | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get sleeping(): boolean {
    return this.#wake !== undefined;
  }

  async sleep(ms: number): Promise<void> {
    if (!this.#rung) {
      const { promise, resolve } = Promise.withResolvers<undefined>();
      this.#wake = () => resolve(undefined);
      const cancel = this.#clock.after(ms, this.#wake);
      await promise;
      cancel();
    }
    this.#wake = undefined;
    this.#rung = false;
  }

  ring(): void {
    this.#rung = true;
    this.#wake?.();
  }
}
