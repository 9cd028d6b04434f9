// One replica, as a process. It takes its task from its argument, and reports to its parent.
import { setTimeout as sleep } from 'node:timers/promises';
import { Operator } from 'coppice/controller';
import { ConfigMap, KubeClient } from 'coppice/kube';
import { connectRedis } from 'coppice/redis';
import { memoryQueues, redisQueues } from 'coppice/workqueue';
import { machineTime, type Task } from './replicas.ts';

const task = JSON.parse(process.argv[2] ?? '') as Task;
const started = (key: string, recovered = false) =>
  process.send?.({ key, recovered, at: machineTime() });
process.on('disconnect', () => process.exit());

if (task.role === 'operator') {
  const operator = new Operator({ name: task.name, scope: [task.name], env: task.env });
  operator.controller(ConfigMap, {
    reconcile: (_, { key }) => Promise.resolve(void started(key)),
  });
  // Until its list is in, a replica would queue the objects that it finds as well as their changes.
  const listed = Promise.withResolvers<undefined>();
  operator.task(async ({ cache }) => {
    using informer = cache.watch(ConfigMap);
    await informer.synced();
    listed.resolve(undefined);
  });
  await operator.start();
  await listed.promise;
} else {
  const { name, backend, keys = [], concurrency, runMs, again } = task;
  const queues =
    'redisUrl' in backend
      ? redisQueues(connectRedis(backend.redisUrl))
      : memoryQueues({
          lease: { client: await KubeClient.connect(backend), namespace: 'default', name },
        });
  const queue = queues.queue(name);
  for (const key of keys) queue.add(key);
  queue.work(
    async ({ key, recovered }) => {
      if (again) started(key, recovered);
      await sleep(runMs);
      return again ? { requeueAfterMs: 0 } : undefined;
    },
    { concurrency },
  );
}
process.send?.('ready');
