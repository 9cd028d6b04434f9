import { Worker as BullWorker, type Job, type WorkerOptions } from 'bullmq';
import type { Handler } from '../contract.ts';
import type { Outcome, Runner } from '../runner.ts';
import type { Writes } from '../versions.ts';
import { Jobs, type JobsOptions } from './jobs.ts';
import { timing } from './timing.ts';

export interface RedisWorkerOptions extends JobsOptions {
  prefix: string;
  runner: Runner;
  wrote(key: string, writes: Writes): void;
}

/** Runs `handler` on a BullMQ worker. The returned function stops it, and waits for its runs. */
export function startWorker(handler: Handler, options: RedisWorkerOptions): () => Promise<void> {
  const { redis, runner, prefix } = options;
  // BullMQ's keys start with PREFIX:NAME:, which has to come to the queue's own prefix.
  const tag = prefix.indexOf('{');
  const name = prefix.slice(tag, -1);
  const settings: WorkerOptions = {
    connection: redis.client,
    prefix: prefix.slice(0, tag - 1),
    concurrency: options.worker.slots,
    lockDuration: timing.lockMs,
    lockRenewTime: timing.renewMs,
    stalledInterval: timing.stalledMs,
    maxStalledCount: 1,
  };
  const jobs = new Jobs(name, settings, options);
  const process = (job: Job): Promise<Outcome> => {
    const { turn, deadline } = jobs.taken(job.id);
    return runner.run(handler, turn, {
      signal: deadline.signal,
      assertHeld: () => deadline.assertHeld(),
      wrote: (writes) => options.wrote(turn.key, writes),
    });
  };
  const worker = new BullWorker(name, process, settings, () => jobs);
  // These are the connection's errors, which it reports itself.
  worker.on('error', ({ message }) =>
    runner.telemetry.log.debug({ cause: message }, 'BullMQ error'),
  );
  return async () => {
    await Promise.all([worker.close(), jobs.disconnectBlocking()]);
  };
}
