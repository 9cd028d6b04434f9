import type { KubeClient } from 'coppice/kube';
import type { RedisConnection } from 'coppice/redis';
import { createTelemetry, type Telemetry } from 'coppice/telemetry';
import type { QueueBackend } from '../contract.ts';
import { idOf } from '../identity.ts';
import { Runner } from '../runner.ts';
import { RedisMap } from './map.ts';
import { PauseLease } from './pause-lease.ts';
import { RedisQueue } from './queue.ts';

export interface RedisQueuesOptions {
  /**
   * The namespace that the operator runs in. Replicas share a queue or map only within it. By default
   * it is the namespace of the Redis user, if that has one.
   */
  namespace?: string;
  /**
   * Keeps each queue's pause in a Lease in `namespace`, so that it outlasts Redis and the replicas
   * together. It needs get, create and update on Leases there.
   */
  client?: KubeClient;
  /** What this process is called in the history and in lists of runs. By default, the host's name. */
  replica?: string;
  telemetry?: Partial<Telemetry>;
}

/**
 * Queues that every replica shares. It returns at once, whether or not Redis can be reached.
 * Dispose of it before `redis`, which it leaves open. A name that starts with `coppice-` is the
 * platform's, and is closed to operators' Redis users.
 *
 * Throws if `namespace` is not a DNS label, or if there is a `client` and no namespace.
 */
export function redisQueues(
  redis: RedisConnection,
  options: RedisQueuesOptions = {},
): QueueBackend {
  const { namespace = redis.namespace, client } = options;
  if (namespace !== undefined) redis.keys.operatorsIn(namespace);
  else if (client) throw new Error('redisQueues needs a namespace in which to keep Leases');
  const telemetry = createTelemetry(options.telemetry);
  const [queues, maps] = [new Set<RedisQueue>(), new Set<RedisMap>()];
  let closed = false;
  const identify = (what: 'queue' | 'map', name: string) => {
    const id = idOf(what, name, namespace);
    if (closed) throw new Error(`cannot open ${what} "${name}": the back end is closed`);
    return id;
  };
  const reconnected = () => {
    for (const part of [...queues, ...maps]) part.reconnected();
  };
  redis.client.on('ready', reconnected);
  return {
    queue(name, queueOptions) {
      const runner = new Runner(identify('queue', name), queueOptions, telemetry, options.replica);
      const lease = client && namespace ? new PauseLease(client, namespace, name) : undefined;
      const queue = new RedisQueue({ redis, runner, lease, onClosed: () => queues.delete(queue) });
      queues.add(queue);
      return queue;
    },
    sharedMap(name) {
      const map = new RedisMap(redis, identify('map', name), telemetry, () => maps.delete(map));
      maps.add(map);
      return map;
    },
    async [Symbol.asyncDispose]() {
      closed = true;
      // Runs can write to maps until they end.
      await Promise.all([...queues].map((queue) => queue[Symbol.asyncDispose]()));
      await Promise.all([...maps].map((map) => map[Symbol.asyncDispose]()));
      redis.client.off('ready', reconnected);
    },
  };
}
