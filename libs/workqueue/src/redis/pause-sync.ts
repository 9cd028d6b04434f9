import { Listeners, retry, Wakeup } from '#base';
import { ForbiddenError, messageOf, NotFoundError } from 'coppice/kube';
import type { Telemetry } from 'coppice/telemetry';
import type { PauseLease } from './pause-lease.ts';
import type { PauseDecision, ReplicaOps } from './protocol.ts';
import { timing } from './timing.ts';

export interface PauseSyncOptions {
  telemetry: Telemetry;
  lease: PauseLease | undefined;
  /** The pause that release 0.1 stored for this queue, if any. */
  readOldPause(): Promise<PauseDecision | undefined>;
  callRedis(input: ReplicaOps['syncPause']['input']): Promise<{ decision: PauseDecision }>;
}

/**
 * Copies the latest pause or resume of a queue between Redis, this replica and the queue's Lease.
 * Redis enforces a pause but can lose it. So at the start, and after each loss, this replica takes
 * no key until it has read the Lease and told Redis.
 */
export class PauseSync implements AsyncDisposable {
  /** Called each time that `isRestored` becomes true. */
  readonly onRestored: Listeners;
  readonly #options: PauseSyncOptions;
  readonly #wakeup: Wakeup;
  readonly #closed = new AbortController();
  #syncing: Promise<void> | undefined;
  #latest: PauseDecision = { paused: false, at: 0 };
  #losses = 0;
  /** The value of `#losses` when the last restore that succeeded began. */
  #restoredAfter = -1;
  #problem: string | undefined;

  constructor(options: PauseSyncOptions) {
    this.#options = options;
    this.#wakeup = new Wakeup(options.telemetry.clock);
    this.onRestored = new Listeners(options.telemetry.log);
  }

  /** Whether Redis knows of any pause, so that it is safe to ask it for a key. */
  get isRestored(): boolean {
    return this.#restoredAfter === this.#losses;
  }

  /** Says why the pause cannot be restored, if it cannot. */
  problem(): string | undefined {
    return this.isRestored ? undefined : this.#problem;
  }

  /** Begins to sync, if that has not begun. */
  start(): void {
    this.#syncing ??= this.#syncUntilClosed();
  }

  /** Takes note of the decision that Redis has. */
  observe(decision: PauseDecision): void {
    if (decision.at === this.#latest.at) return;
    this.#merge(decision);
    this.#wakeup.wake();
  }

  /** Takes note that Redis has lost data. */
  invalidate(): void {
    this.#losses++;
    this.#wakeup.wake();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#closed.abort();
    await this.#syncing;
  }

  async #syncUntilClosed(): Promise<void> {
    const { signal } = this.#closed;
    const { clock } = this.#options.telemetry;
    do {
      await retry(() => this.#sync(), { clock, backoff: timing.retry, signal }).catch(
        () => undefined, // It rejects only once it is closed.
      );
    } while (await this.#wakeup.wait({ signal }));
  }

  async #sync(): Promise<void> {
    if (!this.isRestored) await this.#restore();
    const decision = this.#latest;
    if (decision.at === 0) return;
    const written = await this.#useLease('write', async (lease, signal) => {
      await lease.write(decision, signal);
      return true;
    });
    await this.#tellRedis({ decision, durable: written ?? false });
  }

  async #restore(): Promise<void> {
    const losses = this.#losses;
    // This call comes first, so that a loss while the Lease is being read is noticed by the second.
    await this.#tellRedis({ decision: this.#latest });
    this.#merge(await this.#useLease('read', (lease, signal) => lease.read(signal)));
    this.#merge(await this.#options.readOldPause());
    await this.#tellRedis({ decision: this.#latest });
    this.#restoredAfter = losses;
    this.onRestored.emit();
  }

  async #tellRedis(input: ReplicaOps['syncPause']['input']): Promise<void> {
    this.observe((await this.#options.callRedis(input)).decision);
  }

  #merge(decision: PauseDecision | undefined): void {
    if (decision && decision.at > this.#latest.at) this.#latest = decision;
  }

  /** Gives nothing if there is no Lease, or if this account can never have one. */
  async #useLease<T>(
    verb: 'read' | 'write',
    use: (lease: PauseLease, signal: AbortSignal) => Promise<T>,
  ): Promise<T | undefined> {
    const { lease, telemetry } = this.#options;
    const { signal } = this.#closed;
    try {
      const result = lease && (await use(lease, signal));
      this.#problem = undefined;
      return result;
    } catch (error) {
      signal.throwIfAborted();
      const [cause, failed] = [messageOf(error), `cannot ${verb} the Lease that keeps a pause`];
      if (error instanceof ForbiddenError || error instanceof NotFoundError) {
        telemetry.log.warn({ cause }, `${failed}, so a pause may not outlast a restart of Redis`);
        return undefined;
      }
      if (!this.#problem && verb === 'read')
        telemetry.log.warn({ cause }, `${failed}; trying again`);
      this.#problem = `${failed}: ${cause}`;
      throw error;
    }
  }
}
