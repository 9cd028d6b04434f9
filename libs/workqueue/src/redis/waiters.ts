/** Callers of `flush`, each waiting for the changes up to some number to reach Redis. */
export class Waiters {
  readonly #waiting = new Set<{ upTo: number; settle(error?: Error): void }>();
  #closed: Error | undefined;

  get size(): number {
    return this.#waiting.size;
  }

  /** Rejects if `signal` aborts, or if the owner closes first. */
  async wait(upTo: number, signal?: AbortSignal): Promise<void> {
    signal?.throwIfAborted();
    if (this.#closed) throw this.#closed;
    const { promise, resolve } = Promise.withResolvers<Error | undefined>();
    const waiter = { upTo, settle: resolve };
    const abort = () => resolve(undefined);
    signal?.addEventListener('abort', abort);
    this.#waiting.add(waiter);
    const error = await promise;
    this.#waiting.delete(waiter);
    signal?.removeEventListener('abort', abort);
    signal?.throwIfAborted();
    if (error) throw error;
  }

  reached(number: number): void {
    for (const waiter of this.#waiting) if (waiter.upTo <= number) waiter.settle();
  }

  close(reason: Error): void {
    this.#closed = reason;
    for (const waiter of this.#waiting) waiter.settle(reason);
  }
}
