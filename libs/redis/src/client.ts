import { backoffMs } from '#base';
import { Cluster, Redis, type RedisOptions } from 'ioredis';
import { sentinelTls, tlsFor } from './server-name.ts';
import type { RedisTarget } from './url.ts';

/** An ioredis client, for whichever topology the URL named. */
export type RedisClient = Redis | Cluster;

const retryMs = (attempt: number) => backoffMs(attempt, { baseMs: 50, maxMs: 1_000 });

/**
 * Makes a client that reconnects for ever. It rejects pending commands at an outage instead of
 * sending them again, since only the caller knows whether that is safe. A socket that has a pending
 * command and receives nothing for `socketTimeoutMs` is replaced.
 */
export function createClient(target: RedisTarget, socketTimeoutMs: number): RedisClient {
  const { nodes, username, password, tls } = target;
  const common = {
    username,
    password,
    tls,
    connectTimeout: 5_000,
    disconnectTimeout: 200,
    socketTimeout: socketTimeoutMs,
    // A search for the primary, or for a cluster's slots, has no socket to time out.
    commandTimeout: socketTimeoutMs * 2,
    // Redis 7.0 has no CLIENT SETINFO, so the ACL rules cannot allow it.
    disableClientInfo: true,
    maxRetriesPerRequest: 0,
    autoResendUnfulfilledCommands: false,
  } satisfies RedisOptions;

  if (target.topology === 'cluster') {
    const cluster = new Cluster(nodes, {
      redisOptions: common,
      clusterRetryStrategy: retryMs,
      commandTimeoutIncludesOfflineQueue: true,
      slotsRefreshTimeout: socketTimeoutMs,
      // A certificate names the host, so the host must not be swapped for its address.
      dnsLookup: (host, done) => done(null, host),
    });
    // A node is announced before it connects.
    return cluster.on('+node', ({ options }: Redis) => {
      options.tls = tls && tlsFor(options.host, tls);
    });
  }
  const single = {
    ...common,
    db: target.db,
    retryStrategy: retryMs,
    // A primary that was demoted keeps its clients, and refuses their writes.
    reconnectOnError: (error) => error.message.includes('READONLY'),
  } satisfies RedisOptions;
  if (target.topology === 'standalone')
    return new Redis({ ...single, ...nodes[0], tls: tls && tlsFor(nodes[0]?.host, tls) });
  return new Redis({
    ...single,
    sentinels: nodes,
    name: target.primary,
    sentinelUsername: target.sentinelUsername,
    sentinelPassword: target.sentinelPassword,
    sentinelRetryStrategy: retryMs,
    sentinelReconnectStrategy: retryMs,
    sentinelCommandTimeout: 2_000,
    failoverDetector: true,
    ...(tls && sentinelTls(tls)),
  });
}
