import { setTimeout as sleep } from 'node:timers/promises';
import type { Valkey } from 'coppice/testing';
import { percentile, type Figure } from '../report.ts';
import { bullmq, coppice, keysOf, type StartSubject } from './subjects.ts';

const keys = keysOf(15_000, 100);

/** Keys a second, added and run by a handler that does nothing; and add-to-start when idle. */
export async function throughput(valkey: Valkey): Promise<Figure[]> {
  const ours: number[] = [];
  const raw: number[] = [];
  for (let round = 0; round < 3; round++) {
    raw.push(await rate(bullmq, valkey));
    ours.push(await rate(coppice, valkey));
  }
  const [oursRate, rawRate] = [percentile(ours, 0.5), percentile(raw, 0.5)];
  return [
    { name: 'No-op throughput, raw BullMQ', value: rawRate, unit: 'keys/s' },
    { name: 'No-op throughput', value: oursRate, unit: 'keys/s' },
    {
      name: 'No-op throughput over raw BullMQ',
      value: oursRate / rawRate,
      unit: '×',
      atLeast: 0.7,
    },
    { name: 'Idle add to start, raw BullMQ', value: await latency(bullmq, valkey), unit: 'ms' },
    { name: 'Idle add to start', value: await latency(coppice, valkey), unit: 'ms' },
  ];
}

async function rate(start: StartSubject, valkey: Valkey): Promise<number> {
  const done = Promise.withResolvers<number>();
  let left = keys.length;
  await using subject = start(valkey, 16, () => {
    if (--left === 0) done.resolve(performance.now());
    return undefined;
  });
  const began = performance.now();
  await subject.add(keys);
  return (keys.length * 1000) / ((await done.promise) - began);
}

async function latency(start: StartSubject, valkey: Valkey): Promise<number> {
  let started = Promise.withResolvers<number>();
  await using subject = start(valkey, 16, () => {
    started.resolve(performance.now());
    return undefined;
  });
  const samples = [];
  for (const key of keys.slice(0, 200)) {
    started = Promise.withResolvers();
    const began = performance.now();
    await subject.add([key]);
    samples.push((await started.promise) - began);
    await sleep(5);
  }
  return percentile(samples, 0.5);
}
