import { sleep, type Clock } from '#base';

/** Writes of more than this in all wait for their tenant's turn. */
const bulkBytes = 256 * 1024;
/** Another tenant counts as busy for this long after its last write. */
const busyMs = 2000;
/** While one is, a batch is followed by a pause this many times as long, up to `maxPauseMs`. */
const pauseFactor = 3;
const maxPauseMs = 1000;

/**
 * Lets each tenant have one large batch of writes under way, and leaves the API server mostly free
 * while other tenants have work.
 */
export class BulkWrites {
  readonly #clock: Clock;
  /** Each tenant's last batch, with the pause after it. */
  readonly #last = new Map<string, Promise<unknown>>();
  #smallWriteAt = -Infinity;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Calls `work`, at once if `bytes` is small and otherwise in the tenant's turn, and settles as it does. */
  run<T>(tenant: string, bytes: number, work: () => Promise<T>): Promise<T> {
    if (bytes > bulkBytes) return this.#inTurn(tenant, work);
    if (!this.#last.has(tenant)) this.#smallWriteAt = this.#clock.now();
    return work();
  }

  #inTurn<T>(tenant: string, work: () => Promise<T>): Promise<T> {
    let startedAt = 0;
    const result = (this.#last.get(tenant) ?? Promise.resolve()).then(() => {
      startedAt = this.#clock.now();
      return work();
    });
    const giveWay = async () => {
      const now = this.#clock.now();
      if (now - this.#smallWriteAt < busyMs)
        await sleep(this.#clock, Math.min((now - startedAt) * pauseFactor, maxPauseMs));
      if (this.#last.get(tenant) === turn) this.#last.delete(tenant);
    };
    const turn: Promise<void> = result.then(giveWay, giveWay);
    this.#last.set(tenant, turn);
    return result;
  }
}
