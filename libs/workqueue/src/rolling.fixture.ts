import { Listeners } from '#base';
import { createLogger } from 'coppice/telemetry';
import type { Handler, QueueBackend, Worker, Workqueue } from './contract.ts';
import { partitionCount, partitionOf } from './index.ts';

export const allPartitions = Array.from({ length: partitionCount }, (_, at) => at);

/** Partitions that a test changes. */
function partitions(first: Iterable<number>) {
  const listeners = new Listeners(createLogger());
  return {
    current: new Set(first),
    onChange: (listener: () => void) => listeners.add(listener),
    set(next: Iterable<number>) {
      this.current = new Set(next);
      listeners.emit();
    },
  };
}

/** The partitions of these tenants. */
export const of = (...tenants: string[]) => partitions(tenants.map(partitionOf));

/**
 * Makes each worker of `backend` a shard that has every partition, and that is in a rolling restart
 * for as long as `newReplica` gives one.
 */
export function asShards(
  backend: QueueBackend,
  newReplica: () => QueueBackend | undefined,
): QueueBackend {
  return {
    ...backend,
    queue(...args) {
      const queue = backend.queue(...args);
      const work = queue.work.bind(queue);
      queue.work = (handler, options) =>
        rollingShard(handler, (wrapped, own, isFirst) => {
          const given = { ...options, partitions: own };
          if (isFirst) return work(wrapped, given);
          const next = newReplica()?.queue(...args);
          return next && leavingWith(next, next.work(wrapped, given));
        });
      return queue;
    },
  };
}

const leavingWith = (queue: Workqueue, worker: Worker): Worker => ({
  problem: worker.problem,
  [Symbol.asyncDispose]: () => queue[Symbol.asyncDispose](),
});

type Start = (handler: Handler, own: ReturnType<typeof of>, isFirst: boolean) => Worker | undefined;

/**
 * A new replica joins during the 1st, 2nd, 4th, 8th run and so on. When the old one next has no run,
 * it leaves and the new one takes its partitions. So a test sees one worker's slots throughout.
 */
function rollingShard(handler: Handler, start: Start): Worker {
  const workers: Worker[] = [];
  let [starts, nextJoin, isStopping] = [0, 1, false];
  let current = join(partitions(allPartitions));
  let successor: typeof current;

  function join(own: ReturnType<typeof of>) {
    let runs = 0;
    const wrapped: Handler = async (run) => {
      runs++;
      // A take was on its way as this replica began to leave, and the run may last.
      if (shard !== current) shard.handOver();
      else if (++starts >= nextJoin && !successor && !isStopping) {
        nextJoin = starts * 2;
        successor = join(of());
      }
      try {
        return await handler(run);
      } finally {
        if (--runs === 0 && shard === current && successor) leave();
      }
    };
    const worker = start(wrapped, own, workers.length === 0);
    const shard = { worker, own, handOver: () => undefined };
    if (!worker) return undefined;
    workers.push(worker);
    return shard;
  }

  function leave() {
    const [old, next] = [current, successor];
    [current, successor] = [next, undefined];
    old.handOver = () => next.own.set(allPartitions);
    void old.worker[Symbol.asyncDispose]().then(old.handOver);
  }

  return {
    // The first replica is also the one through which the test adds.
    problem: () => current.worker.problem() ?? workers[0].problem(),
    async [Symbol.asyncDispose]() {
      isStopping = true;
      await Promise.all(workers.map(async (worker) => worker[Symbol.asyncDispose]()));
    },
  };
}
