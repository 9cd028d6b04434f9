import { setTimeout as sleep } from 'node:timers/promises';
import { connectRedis, type RedisConnection } from 'coppice/redis';
import { createLogger } from 'coppice/telemetry';
import type { ClusterFlags } from '../cluster.ts';
import { releaseRedisUrl } from './release-url.ts';

export interface RedisFlags extends ClusterFlags {
  /** The release's namespace. */
  namespace: string;
  redisUrl?: string;
}

const connectMs = 20_000;

/**
 * Connects to `redisUrl`, or else to the release's own Redis as the platform's user. Rejects if the
 * first attempt fails, or takes over 20 s.
 */
export async function reachRedis(
  flags: RedisFlags,
): Promise<AsyncDisposable & { redis: RedisConnection }> {
  await using stack = new AsyncDisposableStack();
  const url = flags.redisUrl ?? (await releaseRedisUrl(flags, stack));
  const redis = stack.use(
    connectRedis(url, { telemetry: { log: createLogger({ level: 'silent' }) } }),
  );
  const outcome = new Promise((resolve) =>
    redis.client.once('ready', resolve).once('error', resolve),
  );
  await Promise.race([outcome, sleep(connectMs, undefined, { ref: false })]);
  const problem = redis.problem();
  if (problem) throw new Error(problem);
  return Object.assign(stack.move(), { redis });
}
