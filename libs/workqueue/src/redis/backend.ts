import type { RedisConnection } from 'coppice/redis';
import { createTelemetry, type Telemetry } from 'coppice/telemetry';
import type { QueueBackend } from '../contract.ts';
import { checkName } from '../input.ts';
import { Runner } from '../runner.ts';
import { RedisMap } from './map.ts';
import { RedisQueue } from './queue.ts';

/**
 * Queues that every replica shares. It returns at once, whether or not Redis can be reached.
 * Dispose of it before `redis`, which it leaves open. A name that starts with `coppice-` is the
 * platform's, and is closed to Redis's `operator` user.
 */
export function redisQueues(
  redis: RedisConnection,
  options: { telemetry?: Partial<Telemetry> } = {},
): QueueBackend {
  const telemetry = createTelemetry(options.telemetry);
  const open = { queue: new Set<RedisQueue>(), map: new Set<RedisMap>() };
  let closed = false;
  const check = (what: 'queue' | 'map', name: string) => {
    checkName(what, name);
    if (closed) throw new Error(`cannot open ${what} "${name}": the back end is closed`);
  };
  const reconnected = () => {
    for (const part of [...open.queue, ...open.map]) part.reconnected();
  };
  redis.client.on('ready', reconnected);
  return {
    queue(name, queueOptions) {
      check('queue', name);
      const runner = new Runner(name, queueOptions, telemetry);
      const queue = new RedisQueue(redis, runner, () => open.queue.delete(queue));
      open.queue.add(queue);
      return queue;
    },
    sharedMap(name) {
      check('map', name);
      const map = new RedisMap(redis, name, telemetry, () => open.map.delete(map));
      open.map.add(map);
      return map;
    },
    async [Symbol.asyncDispose]() {
      closed = true;
      // Runs can write to maps until they end.
      await Promise.all([...open.queue].map((queue) => queue[Symbol.asyncDispose]()));
      await Promise.all([...open.map].map((map) => map[Symbol.asyncDispose]()));
      redis.client.off('ready', reconnected);
    },
  };
}
