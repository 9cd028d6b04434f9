import type { RedisConnection } from 'coppice/redis';
import type { Tree } from '../tree/index.ts';
import { feedKeys, parseNodes, versionField } from './format.ts';

/** Reads the published tree once. Gives `undefined` if there is none, and rejects if Redis is away. */
export async function readTree(redis: RedisConnection): Promise<Tree | undefined> {
  const { [versionField]: version, ...nodes } = await redis.client.hgetall(
    feedKeys(redis).snapshot,
  );
  if (!version) return undefined;
  return new Map(
    parseNodes(Object.entries(nodes)).flatMap(([name, it]) => (it ? [[name, it]] : [])),
  );
}
