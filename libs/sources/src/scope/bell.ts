import { addAbortListener } from 'node:events';

/** Wakes one reader when something has changed. Rings that come while it is busy count as one. */
export class Bell {
  #rung = Promise.withResolvers<undefined>();

  readonly ring = (): void => this.#rung.resolve(undefined);

  /** Waits for a ring since the last call. Gives false once `signal` has aborted. */
  async next(signal: AbortSignal): Promise<boolean> {
    const listener = addAbortListener(signal, this.ring);
    await this.#rung.promise;
    listener[Symbol.dispose]();
    this.#rung = Promise.withResolvers();
    return !signal.aborted;
  }
}
