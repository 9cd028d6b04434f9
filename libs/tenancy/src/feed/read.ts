import type { RedisConnection } from 'coppice/redis';
import { treeOf, type Tree } from '../tree/index.ts';
import { feedKeys, parseNodes, versionField } from './format.ts';

/**
 * Reads the published tree once, and gives `undefined` if there is none. Rejects if Redis is away or
 * a node is malformed.
 */
export async function readTree(redis: RedisConnection): Promise<Tree | undefined> {
  const { snapshot } = feedKeys(redis);
  const { [versionField]: version, ...nodes } = await redis.client.hgetall(snapshot);
  if (!version) return undefined;
  return treeOf(parseNodes(Object.entries(nodes)).flatMap(([, node]) => node ?? []));
}
