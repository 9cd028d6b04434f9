import { randomUUID } from 'node:crypto';
import { Queue, Worker } from 'bullmq';
import { connectRedis } from 'coppice/redis';
import type { Valkey } from 'coppice/testing';
import { redisQueues } from 'coppice/workqueue';

/** A queue with one worker, in this process. */
export interface Subject extends AsyncDisposable {
  add(keys: string[], priority?: 'low'): Promise<unknown>;
}

export type StartSubject = (
  valkey: Valkey,
  concurrency: number,
  handle: (key: string) => Promise<unknown> | undefined,
) => Subject;

function objectOf(key: string) {
  const [namespace, name] = key.split('/');
  return { kind: 'Bundle', namespace, name };
}

export const coppice: StartSubject = ({ url }, concurrency, handle) => {
  const stack = new AsyncDisposableStack();
  let changes = 0;
  const queue = stack.use(redisQueues(stack.use(connectRedis(url)))).queue(randomUUID());
  queue.work(
    async (run) => {
      await handle(run.key);
      run.recordWrite({ verb: 'patch', ...objectOf(run.key), subresource: 'status' });
      return undefined;
    },
    { concurrency },
  );
  return {
    add(keys, priority) {
      for (const key of keys) {
        // As an operator's adds do, each names its event, its cause and the version that it must see.
        const version = String(++changes);
        const cause = { type: 'event', verb: 'updated', ...objectOf(key), version };
        queue.add(key, { priority, cause, event: version, versions: { objects: version } });
      }
      return queue.flush();
    },
    [Symbol.asyncDispose]: () => stack.disposeAsync(),
  };
};

/** BullMQ at its fastest: first in, first out, with bulk adds and nothing kept or de-duplicated. */
export const bullmq: StartSubject = ({ port }, concurrency, handle) => {
  const name = randomUUID();
  const connection = { host: '127.0.0.1', port };
  const queue = new Queue(name, { connection, defaultJobOptions: { removeOnComplete: true } });
  const worker = new Worker(name, async (job) => handle(job.name), { connection, concurrency });
  return {
    async add(keys, priority) {
      const opts = priority ? { priority: 1 } : {};
      for (let at = 0; at < keys.length; at += 1_000) {
        await queue.addBulk(
          keys.slice(at, at + 1_000).map((key) => ({ name: key, data: {}, opts })),
        );
      }
    },
    async [Symbol.asyncDispose]() {
      await worker.close();
      await queue.close();
    },
  };
};

export function keysOf(count: number, tenants: number): string[] {
  return Array.from({ length: count }, (_, n) => `tenant-${n % tenants}/object-${n}`);
}
