import { messageOf } from 'coppice/kube';
import type { RedisConnection } from 'coppice/redis';
import { createTelemetry, type Telemetry } from 'coppice/telemetry';
import { exportStatuses } from '../status.ts';
import { QueueAdmin } from './admin.ts';

/** Any operator can register queues, and must not be able to flood Prometheus with them. */
const mostQueues = 500;

/**
 * Exports the depth and the other shared gauges of every registered queue, read from Redis at each
 * scrape, until it is disposed. Call it in one process at a time, such as the holder of a Lease, so
 * that sums are not multiplied. While Redis is away the series are absent, not zero.
 */
export function exportQueueGauges(
  redis: RedisConnection,
  options: { telemetry?: Partial<Telemetry> } = {},
): Disposable {
  const { metrics, log } = createTelemetry(options.telemetry);
  const admin = new QueueAdmin(redis);
  const isOurs = (name: string) => Number(name.startsWith('coppice-'));
  return exportStatuses(metrics, async () => {
    if (redis.problem()) return [];
    const names = (await admin.names()).sort((a, b) => isOurs(b) - isOurs(a));
    if (names.length > mostQueues) {
      log.warn({ queues: names.length }, `only the first ${mostQueues} queues are exported`);
    }
    const statuses = names.slice(0, mostQueues).map((queue) =>
      admin.status(queue).catch((error: unknown) => {
        log.warn({ queue, cause: messageOf(error) }, "cannot read a queue's status");
        return [];
      }),
    );
    return (await Promise.all(statuses)).flat();
  });
}
