// Release 0.1 kept every operator's queues and maps under one prefix, with no namespace. This file
// reads a pause and the entries of maps from there. Keys need no move: each replica adds them all.
import { tryParseJson } from '#base';
import type { RedisConnection } from 'coppice/redis';
import { z } from 'zod';
import type { QueueId } from '../identity.ts';
import { prefixOf } from './layout.ts';
import type { MapEntry, PauseDecision } from './protocol.ts';
import { onRedisError } from './registry.ts';

/** A pause from release 0.1 has no time, so any decision made since then wins over it. */
export const oldPause: PauseDecision = { paused: true, at: 1 };

const storedEntry = z.object({ key: z.string(), value: z.string().optional(), stamp: z.number() });

/** A namespace's own Redis user may not read the old prefix. */
const mayHaveOldData = (redis: RedisConnection, id: QueueId) =>
  id.namespace !== undefined && redis.namespace === undefined;

/** The old queue that `id` replaces, if it can be read. Rejects if Redis is away. */
export async function findOldQueue(
  redis: RedisConnection,
  id: QueueId,
): Promise<{ paused: boolean } | undefined> {
  if (!mayHaveOldData(redis, id)) return undefined;
  const state = `${prefixOf(redis.keys, 'queue', { name: id.name })}state`;
  const [epoch, slots, paused] = await redis.client
    .hmget(state, 'epoch', 'slots', 'paused')
    .catch(onRedisError(['NOPERM', 'WRONGTYPE'], []));
  return !epoch && (slots ?? paused) ? { paused: Boolean(paused) } : undefined;
}

/** The entries of the old map that `id` replaces, unless `id` is in use. Rejects if Redis is away. */
export async function readOldMap(redis: RedisConnection, id: QueueId): Promise<MapEntry[]> {
  const { client, keys } = redis;
  if (!mayHaveOldData(redis, id)) return [];
  if (await client.exists(`${prefixOf(keys, 'map', id)}revision`)) return [];
  const stored = await client
    .hgetall(`${prefixOf(keys, 'map', { name: id.name })}entries`)
    .catch(onRedisError(['NOPERM', 'WRONGTYPE'], {}));
  return Object.values(stored).flatMap((json) => tryParseJson(storedEntry, json) ?? []);
}
