import type { Cluster, Redis } from 'ioredis';

/** Every primary of a Redis Cluster, or else the one server. */
export function primariesOf(client: Redis | Cluster): Redis[] {
  return 'nodes' in client ? client.nodes('master') : [client];
}
