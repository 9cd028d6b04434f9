// The only file that imports BullMQ. It is loaded when the first Redis worker starts.
import {
  QueueKeys,
  RedisConnection,
  RedisQueueBackend,
  Worker,
  type MinimalJob,
  type WorkerOptions,
} from 'bullmq';
import type { RedisClient } from 'coppice/redis';
import type { RunOutcome } from '../runner.ts';
import { timing } from './timing.ts';

/**
 * What BullMQ's worker loop asks of Coppice. A job is known by its id, and `token` is the value of
 * its lock. No method may reject, since BullMQ answers a rejection with a pause of many seconds.
 */
export interface JobSource {
  /** Locks a job, and gives its id, if one may start. */
  take(token: string): Promise<string | undefined>;
  run(id: string): Promise<RunOutcome>;
  /** Ends a job. With a token, it also takes the next in the same round trip. */
  finish(id: string, outcome: RunOutcome, token?: string): Promise<string | undefined>;
  /** Resolves when it is worth calling `take` again. */
  waitForJob(): Promise<void>;
  /** `script` renews the locks of these jobs, and gives the ids of those that are gone. */
  renewLocks(ids: string[], script: () => Promise<string[]>): Promise<void>;
  /** `script` moves the jobs whose locks have expired to the list `wait`. */
  findStalled(script: () => Promise<unknown>): Promise<void>;
  onError(error: Error): void;
}

/**
 * Starts a BullMQ worker, which keeps the slots filled, renews the locks and finds the expired ones.
 * `prefix` is the queue's own, and ends in `:{NAME}:`. `close` waits for the jobs in progress.
 */
export function startBullWorker(
  source: JobSource,
  { client, prefix, concurrency }: { client: RedisClient; prefix: string; concurrency: number },
): { close(): Promise<void> } {
  // BullMQ's keys start with PREFIX:NAME:, which has to add up to the queue's own prefix.
  const tagAt = prefix.indexOf('{');
  const name = prefix.slice(tagAt, -1);
  const options: WorkerOptions = {
    connection: client,
    prefix: prefix.slice(0, tagAt - 1),
    concurrency,
    lockDuration: timing.lockMs,
    lockRenewTime: timing.renewMs,
    stalledInterval: timing.stalledMs,
    maxStalledCount: 1,
  };
  const backend = new JobSourceBackend(source, name, options);
  const worker = new Worker(
    name,
    ({ id = '' }) => source.run(id),
    options,
    () => backend,
  );
  return worker.on('error', (error) => source.onError(error));
}

/** BullMQ's form for the next job, or for none. */
const asJob = (id: string | undefined): unknown[] =>
  id === undefined ? [] : [{ id, name: 'run', opts: {}, processedOn: Date.now() }, id];

/** Replaces how a job is chosen and ended, where BullMQ has no fairness and no state for a key. */
class JobSourceBackend extends RedisQueueBackend {
  readonly #source: JobSource;
  #justTook = false;

  constructor(source: JobSource, name: string, options: WorkerOptions) {
    const keys = new QueueKeys(options.prefix);
    const connection = new RedisConnection(options.connection, {
      shared: true,
      blocking: false,
      skipVersionCheck: true,
      skipWaitingForReady: true,
    });
    super(connection, name, keys.getKeys(name), (type) => keys.toKey(name, type), options);
    this.#source = source;
  }

  override async moveToActive(token: string): Promise<unknown[]> {
    // BullMQ starts no job until it has filled every slot, at a round trip each, or is told that
    // there are no more. So it is told that after each job. If there are more, its wait ends at once.
    const id = this.#justTook ? undefined : await this.#source.take(token);
    this.#justTook = id !== undefined;
    return asJob(id);
  }

  // eslint-disable-next-line max-params -- the signature is BullMQ's
  override async moveToCompleted(
    { id = '' }: Pick<MinimalJob, 'id'>,
    outcome: unknown,
    _remove: unknown,
    token: string,
    fetchNext: boolean,
  ): Promise<{ result: unknown[]; finishedOn: number }> {
    const next = await this.#source.finish(
      id,
      outcome as RunOutcome,
      fetchNext ? token : undefined,
    );
    return { result: asJob(next), finishedOn: Date.now() };
  }

  override async extendLocks(ids: string[], tokens: string[], ms: number): Promise<string[]> {
    await this.#source.renewLocks(ids, () => super.extendLocks(ids, tokens, ms));
    return [];
  }

  override async moveStalledJobsToWait(): Promise<string[]> {
    await this.#source.findStalled(() => super.moveStalledJobsToWait());
    return [];
  }

  override async waitForJob(): Promise<null> {
    await this.#source.waitForJob();
    return null;
  }
}
