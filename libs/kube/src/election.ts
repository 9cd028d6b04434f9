import { backoffMs, sleep } from '#base';
import { createTelemetry, type Telemetry } from 'coppice/telemetry';
import type { KubeClient } from './client.ts';
import { LeaseLock, type AcquireResult } from './lease.ts';

/** One uninterrupted period as the leader. */
export interface Term {
  /** Aborts before another candidate can take over. */
  readonly signal: AbortSignal;
  /**
   * Greater than that of every earlier term, even if the Lease was deleted in between. It goes back
   * with resource versions when etcd is restored.
   */
  readonly epoch: number;
  /** Throws if the term is over. A paused process may wake before `signal` aborts: call this before a write. */
  assertHeld(): void;
}

export interface ElectionOptions {
  client: KubeClient;
  namespace: string;
  name: string;
  /**
   * How long the other candidates wait for a leader that has died: 7 s by default. While writes to
   * the Lease are slow, it grows to four times what they take, up to a minute.
   */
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

/** A term ends after this much of its Lease, since the other candidates' clocks may run faster. */
const safeShare = 0.85;

class Election {
  readonly #name: string;
  readonly #signal: AbortSignal;
  readonly #durationMs: number;
  readonly #telemetry: Telemetry;
  readonly #lock: LeaseLock;
  /** The signal of the latest term. */
  #term: AbortSignal | undefined;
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
      (set) => set({ name: this.#name }, Number(this.#term?.aborted === false)),
    );
    const pollMs = this.#durationMs / 7;
    for (let failures = 0; !this.#signal.aborted;) {
      const result = await this.#acquire();
      if (!result?.acquired) {
        onStandby?.();
        await sleep(clock, Math.min(result?.freeInMs ?? pollMs, pollMs), this.#signal);
        continue;
      }
      const failure = await this.#runTerm(result, work).then(
        () => undefined,
        (err: unknown) => ({ err }),
      );
      // A term that only ran out is followed by another try, which a release would delay.
      if (failure ?? this.#isStopping()) await this.#release();
      failures = failure ? failures + 1 : 0;
      if (!failure) continue;
      log.error(failure, "the leader's work failed; giving up the Lease");
      await sleep(clock, backoffMs(failures, { baseMs: pollMs * 4, maxMs: 30_000 }), this.#signal);
    }
  }

  #isStopping(): boolean {
    return this.#signal.aborted;
  }

  /** A write that was too slow for the Lease that it asked for is followed by one that asks for more. */
  async #acquire(): Promise<AcquireResult | undefined> {
    const result = await this.#tryAcquire();
    const isTooShort = result?.acquired && result.durationMs < this.#lock.durationMs;
    return isTooShort && !this.#isStopping() ? this.#tryAcquire() : result;
  }

  /** If this fails, the Lease expires. */
  async #release(): Promise<void> {
    const signal = AbortSignal.timeout(Math.ceil(this.#lock.durationMs / 2));
    await this.#lock.release(signal).catch(() => undefined);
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
    let renewAt = 0;
    const extend = ({ at, durationMs }: typeof first) => {
      renewAt = at + this.#durationMs / 4;
      deadline = at + durationMs * safeShare;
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
    this.#term = ended.signal;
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
      const waitMs = this.#failing ? this.#durationMs / 16 : Math.max(renewAt - clock.now(), 0);
      await sleep(clock, waitMs, ended.signal);
      if (ended.signal.aborted) break;
      const result = await this.#tryAcquire();
      if (result?.acquired && clock.now() < deadline) extend(result);
      else if (result) end(result.acquired ? 'was not renewed in time' : 'was lost');
    }
    cancelExpiry?.();
    this.#signal.removeEventListener('abort', stop);
    log.info({ cause: String(ended.signal.reason) }, 'is no longer the leader');
    await working;
  }

  /** Gives `undefined` if the server could not be asked. Only the first such failure is logged. */
  async #tryAcquire(): Promise<AcquireResult | undefined> {
    // A write that is given up is not measured, so the one after a failure gets longer.
    const timeoutMs = this.#lock.durationMs * (this.#failing ? 2 : 1);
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
