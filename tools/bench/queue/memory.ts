import { once } from 'node:events';
import { connectRedis } from 'coppice/redis';
import type { Valkey } from 'coppice/testing';
import type { Figure } from '../report.ts';
import { coppice, keysOf } from './subjects.ts';

const keys = keysOf(10_000, 100);
const rounds = 100;
/** By this round, each key's history and its markers of events are as long as they get. */
const fullAfter = 35;

/** What Redis holds over a million runs of 10,000 keys, each with a cause, a write and a record. */
export async function memory(valkey: Valkey): Promise<Figure[]> {
  await using redis = connectRedis(valkey.url);
  await once(redis.client, 'ready');
  // What the other parts left would expire meanwhile, and hide any growth.
  await redis.client.flushall('SYNC');
  let [left, done] = [0, Promise.withResolvers<undefined>()];
  await using subject = coppice(valkey, 16, () => {
    if (--left === 0) done.resolve(undefined);
    return undefined;
  });
  const usedMegabytes = async () =>
    Number(/^used_memory:(\d+)/m.exec(await redis.client.info('memory'))?.[1]) / 1e6;
  const empty = await usedMegabytes();
  const used: number[] = [];
  for (let round = 0; round < rounds; round++) {
    [left, done] = [keys.length, Promise.withResolvers()];
    await subject.add(keys);
    await done.promise;
    used.push((await usedMegabytes()) - empty);
  }
  const after = (round: number) => used[round - 1] ?? NaN;
  const figure = (round: number) => ({
    name: `Redis's memory after ${(round * keys.length).toLocaleString('en')} runs`,
    value: after(round),
    unit: 'MB',
  });
  return [
    ...[1, 5, fullAfter, rounds].map(figure),
    {
      name: 'Its later peak, over that after 350,000',
      value: Math.max(...used.slice(fullAfter)) / after(fullAfter),
      unit: '×',
      atMost: 1.05,
    },
  ];
}
