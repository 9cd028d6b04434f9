import { backoffMs, sleep } from '#base';
import { createTelemetry, type Telemetry } from 'coppice/telemetry';
import type { KubeClient } from './client.ts';
import { LeaseLock, type AcquireResult } from './lease.ts';

/** One uninterrupted period as the leader. */
export interface Term {
  /** Aborts before another candidate can take over. */
  readonly signal: AbortSignal;
  /** Greater than that of every earlier term, even if the Lease was deleted in between. */
  readonly epoch: number;
  /** Throws if the term is over. A paused process may wake before `signal` aborts: call this before a write. */
  assertHeld(): void;
}

export interface ElectionOptions {
  client: KubeClient;
  namespace: string;
  name: string;
  /** How long the other candidates wait for a leader that has died: 7 s by default. */
  durationMs?: number;
  /** Ends the campaign, and the term if there is one. */
  signal: AbortSignal;
  /** Called after each attempt that did not win the Lease. */
  onStandby?: () => void;
  telemetry?: Partial<Telemetry>;
}

/**
 * Campaigns for a Lease until `signal` aborts, and calls `work` once for each term won. The term
 * goes on after `work` returns, and the Lease is released only after `work` has ended. If `work`
 * throws, the error is logged and the Lease is released for another candidate. Failures of the API
 * server are logged and retried, so it does not reject. Needs `get`, `create` and `update` on the
 * Lease.
 */
export async function lead(
  options: ElectionOptions,
  work: (term: Term) => Promise<void> | void,
): Promise<void> {
  await new Election(options).run(work, options.onStandby);
}

class Election {
  readonly #name: string;
  readonly #signal: AbortSignal;
  readonly #durationMs: number;
  readonly #telemetry: Telemetry;
  readonly #lock: LeaseLock;
  #leading = false;
  #failing = false;

  constructor({ client, namespace, name, durationMs = 7_000, signal, telemetry }: ElectionOptions) {
    const parts = createTelemetry(telemetry);
    this.#name = name;
    this.#signal = signal;
    this.#durationMs = durationMs;
    this.#telemetry = { ...parts, log: parts.log.child({ lease: `${namespace}/${name}` }) };
    this.#lock = new LeaseLock(client, { namespace, name }, durationMs, parts.clock);
  }

  async run(work: (term: Term) => Promise<void> | void, onStandby?: () => void): Promise<void> {
    const { clock, log, metrics } = this.#telemetry;
    using _gauge = metrics.gauge(
      {
        name: 'leader_election_master_status',
        help: '1 on the holder of the Lease, else 0.',
        labels: ['name'],
      },
      (set) => set({ name: this.#name }, Number(this.#leading)),
    );
    const pollMs = this.#durationMs / 7;
    for (let failures = 0; !this.#signal.aborted;) {
      const result = await this.#tryAcquire(this.#durationMs / 2);
      if (!result?.acquired) {
        onStandby?.();
        await sleep(clock, Math.min(result?.freeInMs ?? pollMs, pollMs), this.#signal);
        continue;
      }
      const failure = await this.#runTerm(result, work).then(
        () => undefined,
        (err: unknown) => ({ err }),
      );
      await this.#lock
        .release(AbortSignal.timeout(Math.ceil(this.#durationMs / 2)))
        .catch(() => undefined);
      failures = failure ? failures + 1 : 0;
      if (!failure) continue;
      log.error(failure, "the leader's work failed; giving up the Lease");
      await sleep(clock, backoffMs(failures, { baseMs: pollMs * 4, maxMs: 30_000 }), this.#signal);
    }
  }

  /**
   * Runs `work` and renews the Lease until the term ends. Rejects if `work` threw during the term.
   */
  async #runTerm(
    first: AcquireResult & { acquired: true },
    work: (term: Term) => Promise<void> | void,
  ): Promise<void> {
    const { clock, log } = this.#telemetry;
    const ended = new AbortController();
    const end = (why: string) => ended.abort(new Error(`the Lease "${this.#name}" ${why}`));
    const stop = () => end('is being released');
    let deadline = 0;
    let cancelExpiry: (() => void) | undefined;
    const extend = ({ at }: { at: number }) => {
      // End the term before the Lease expires for the others, whose clocks may run faster.
      deadline = at + this.#durationMs * 0.85;
      cancelExpiry?.();
      cancelExpiry = clock.after(deadline - clock.now(), () => end('was not renewed in time'));
    };
    const assertHeld = () => {
      if (clock.now() >= deadline) end('was not renewed in time');
      ended.signal.throwIfAborted();
    };
    if (this.#signal.aborted) return;
    this.#signal.addEventListener('abort', stop);
    extend(first);
    this.#leading = true;
    log.info('became the leader');

    const working = (async () =>
      work({ signal: ended.signal, epoch: first.version, assertHeld }))().catch(
      (error: unknown) => {
        if (ended.signal.aborted) return;
        stop();
        throw error;
      },
    );
    working.catch(() => undefined); // It is awaited below, once the renewals have stopped.
    for (;;) {
      await sleep(clock, this.#durationMs / (this.#failing ? 16 : 4), ended.signal);
      if (ended.signal.aborted) break;
      const result = await this.#tryAcquire(this.#durationMs / 3);
      if (result?.acquired && clock.now() < deadline) extend(result);
      else if (result) end('was lost');
    }
    cancelExpiry?.();
    this.#signal.removeEventListener('abort', stop);
    this.#leading = false;
    log.info({ cause: String(ended.signal.reason) }, 'is no longer the leader');
    await working;
  }

  /** Gives `undefined` if the server could not be asked. Only the first such failure is logged. */
  async #tryAcquire(timeoutMs: number): Promise<AcquireResult | undefined> {
    try {
      const result = await this.#lock.tryAcquire(AbortSignal.timeout(Math.ceil(timeoutMs)));
      this.#failing = false;
      return result;
    } catch (err) {
      if (!this.#failing) this.#telemetry.log.warn({ err }, 'cannot read or write the Lease');
      this.#failing = true;
      return undefined;
    }
  }
}
