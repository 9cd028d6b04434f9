import { setTimeout as sleep } from 'node:timers/promises';
import { connectRedis } from 'coppice/redis';
import type { Valkey } from 'coppice/testing';
import { QueueAdmin, redisQueues } from 'coppice/workqueue';
import type { Figure } from '../report.ts';
import { startReplicas } from './replicas.ts';
import { keysOf } from './subjects.ts';

/** Throughput with reconciles that wait for 20 ms, at 8 slots a replica. */
export async function scaling({ url }: Valkey): Promise<Figure[]> {
  const one = await rate(url, 1);
  const four = await rate(url, 4);
  return [
    { name: '20 ms reconciles, 1 replica', value: one, unit: 'keys/s' },
    { name: '20 ms reconciles, 4 replicas', value: four, unit: 'keys/s' },
    { name: '4 replicas over 1', value: four / one, unit: '×', atLeast: 3.6 },
  ];
}

/** With more tenants than slots the reserve is in use, so it flatters neither side. */
async function rate(redisUrl: string, replicas: number): Promise<number> {
  const name = `scaling-${replicas}`;
  await using redis = connectRedis(redisUrl);
  await using queues = redisQueues(redis);
  const queue = queues.queue(name);
  for (const key of keysOf(30_000, 100)) queue.add(key);
  await queue.flush();
  const task = { name, backend: { redisUrl }, concurrency: 8, runMs: 20 };
  using _replicas = await startReplicas(replicas, { role: 'worker', ...task });
  const admin = new QueueAdmin(redis);
  const sample = async () => ({ depth: (await admin.status(name)).depth, at: performance.now() });
  await sleep(4_000);
  const first = await sample();
  await sleep(5_000);
  const last = await sample();
  return ((first.depth - last.depth) * 1000) / (last.at - first.at);
}
