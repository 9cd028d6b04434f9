import { untilAborted } from '#base';
import { lead, type ElectionOptions, type Term } from 'coppice/kube';
import type { Telemetry } from 'coppice/telemetry';
import { memoryQueues, type QueueBackend } from 'coppice/workqueue';
import { awaitOrAbandon } from '../keyed/abortable.ts';

type LeaderJob = (term: Term) => Promise<void> | void;
type LeadershipOptions = Omit<ElectionOptions, 'signal'> & { telemetry: Telemetry };

/** How long stopping waits for the Lease to be released. If it is not, it expires. */
const releaseMs = 5_000;

/**
 * The one election for the Lease that has the operator's name. Everything that needs the leader
 * shares it, so no two parts of a process compete. It begins when something first needs it.
 */
export class Leadership implements AsyncDisposable {
  /** Queues in memory, whose keys run only on the leader. */
  readonly queues: QueueBackend;
  readonly #options: LeadershipOptions;
  readonly #jobs = new Set<LeaderJob>();
  readonly #stop = new AbortController();
  readonly #decided = Promise.withResolvers<undefined>();
  #campaign: Promise<void> | undefined;
  /** Set during a term. */
  #current: { term: Term; start: (job: LeaderJob) => void } | undefined;

  constructor(options: LeadershipOptions) {
    this.#options = options;
    const { namespace, telemetry } = options;
    this.queues = memoryQueues({ lease: (job) => this.#add(job), namespace, telemetry });
  }

  /** Begins the campaign. Resolves once its first attempt has won, lost or failed. */
  campaign(): Promise<void> {
    const onStandby = () => this.#decided.resolve(undefined);
    const options = { ...this.#options, signal: this.#stop.signal, onStandby };
    this.#campaign ??= lead(options, (term) => this.#runTerm(term));
    return this.#decided.promise;
  }

  /** Like `campaign`, but resolves at once if nothing has begun one. */
  async decided(): Promise<void> {
    if (this.#campaign) await this.#decided.promise;
  }

  /**
   * Calls `job` in each term until `signal` aborts, which also aborts the signal of the term that
   * it was given. Resolves when its last call has ended. If `job` throws, the Lease passes on.
   */
  async inEachTerm(signal: AbortSignal, job: LeaderJob): Promise<void> {
    let running: Promise<void> | undefined;
    using _job = this.#add((term) => {
      if (signal.aborted) return undefined;
      const own = { ...term, signal: AbortSignal.any([term.signal, signal]) };
      return (running = (async () => job(own))());
    });
    await untilAborted(signal);
    await running?.catch(() => undefined); // The election has logged it.
  }

  /** Says why a key added to `queues` here would not run, if it would not. */
  standbyReason(queues: QueueBackend): string | undefined {
    if (queues !== this.queues || this.#current?.term.signal.aborted === false) return undefined;
    const { namespace, name } = this.#options;
    return `this replica does not hold the Lease ${namespace}/${name}, and only the leader's queue runs`;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.queues[Symbol.asyncDispose]();
    this.#stop.abort();
    if (!this.#campaign) return;
    const { clock } = this.#options.telemetry;
    const limits = { signal: this.#stop.signal, graceMs: releaseMs, clock };
    await awaitOrAbandon(this.#campaign, limits).catch(() => undefined);
  }

  #add(job: LeaderJob): Disposable {
    this.#jobs.add(job);
    this.#current?.start(job);
    void this.campaign();
    return { [Symbol.dispose]: () => this.#jobs.delete(job) };
  }

  /** Runs every job until the term ends or one throws, and then waits for them all. */
  async #runTerm(given: Term): Promise<void> {
    const failed = new AbortController();
    const signal = AbortSignal.any([given.signal, failed.signal]);
    const assertHeld = () => {
      given.assertHeld();
      signal.throwIfAborted();
    };
    const term = { epoch: given.epoch, signal, assertHeld };
    const running: Promise<void>[] = [];
    const start = (job: LeaderJob) => {
      running.push((async () => job(term))().catch((error: unknown) => failed.abort(error)));
    };
    this.#current = { term, start };
    for (const job of [...this.#jobs]) start(job);
    this.#decided.resolve(undefined);
    await untilAborted(signal);
    this.#current = undefined;
    await Promise.all(running);
    failed.signal.throwIfAborted();
  }
}
