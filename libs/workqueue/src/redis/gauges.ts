import { messageOf } from 'coppice/kube';
import type { RedisConnection } from 'coppice/redis';
import { createTelemetry, type Telemetry } from 'coppice/telemetry';
import pMap from 'p-map';
import { qualifiedName } from '../identity.ts';
import { exportStatuses } from '../status.ts';
import { QueueAdmin } from './admin.ts';

/**
 * Exports the depth and the other shared gauges of every registered queue, read from Redis at each
 * scrape, until it is disposed. Call it in one process at a time, such as the leader, so that sums
 * are not multiplied. While Redis is away the series are absent, not zero. A queue that cannot be
 * read is logged, and costs no other queue its series. It never throws.
 */
export function exportQueueGauges(
  redis: RedisConnection,
  options: { telemetry?: Partial<Telemetry> } = {},
): Disposable {
  const { metrics, log } = createTelemetry(options.telemetry);
  const admin = new QueueAdmin(redis);
  const warn = (message: string, queue?: string) => (error: unknown) => {
    log.warn({ queue, cause: messageOf(error) }, message);
    return [];
  };
  return exportStatuses(metrics, async () => {
    if (redis.problem()) return [];
    await admin.retireOldQueues().catch(warn('cannot retire the queues of an earlier release'));
    const statuses = await pMap(
      await admin.list().catch(warn('cannot list the queues')),
      (id) => admin.status(id).catch(warn("cannot read a queue's status", qualifiedName(id))),
      { concurrency: 64 },
    );
    return statuses.flat();
  });
}
