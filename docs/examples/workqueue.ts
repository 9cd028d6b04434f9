import { connectRedis } from 'coppice/redis';
import { redisQueues } from 'coppice/workqueue';

declare const reports: Set<string>;
declare function render(key: string, signal: AbortSignal): Promise<string>;
declare function publish(page: string): Promise<void>;
declare const shutdown: Promise<void>;

await using redis = connectRedis('redis://127.0.0.1:6379');
await using queues = redisQueues(redis); // Or memoryQueues({ lease: { client, namespace, name } }).
const queue = queues.queue('reports.render');

for (const key of reports) queue.add(key);
queue.onReset((options) => reports.forEach((key) => queue.add(key, options)));
queue.work(
  async (run) => {
    const page = await render(run.key, run.signal);
    run.assertHeld(); // Just before each write.
    await publish(page);
    return { requeueAfterMs: 60_000 }; // Or throw, to be retried.
  },
  { concurrency: 8 },
);
await shutdown;
