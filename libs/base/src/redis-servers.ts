import type { Cluster, Redis } from 'ioredis';

/** Every primary of a Redis Cluster, or else the one server. */
export function primariesOf(client: Redis | Cluster): Redis[] {
  return 'nodes' in client ? client.nodes('master') : [client];
}

/** One field of a server's answer to INFO. Some services hide fields. */
export function infoField(report: string, name: string): string | undefined {
  return new RegExp(`^${name}:(\\S+)`, 'm').exec(report)?.[1];
}
