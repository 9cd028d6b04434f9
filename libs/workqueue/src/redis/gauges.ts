import { messageOf, type KubeClient } from 'coppice/kube';
import type { RedisConnection } from 'coppice/redis';
import { createTelemetry, type Telemetry } from 'coppice/telemetry';
import pMap from 'p-map';
import { qualifiedName, type QueueId } from '../identity.ts';
import { exportStatuses } from '../status.ts';
import { QueueAdmin } from './admin.ts';
import { RosterLease } from './roster-lease.ts';
import { Roster } from './roster.ts';

export interface QueueGaugesOptions {
  /**
   * Keeps the list of queues in the Lease `coppice-queue-roster` of this namespace, so that it
   * outlasts Redis and this process together. It needs get, create and update on Leases there.
   */
  roster?: { client: KubeClient; namespace: string };
  telemetry?: Partial<Telemetry>;
}

/**
 * Exports the depth and the other shared gauges of every registered queue, read from Redis at each
 * scrape, until it is disposed. Call it in one process at a time, such as the leader, so that sums
 * are not multiplied. While Redis is away the series are absent, not zero. A queue that cannot be
 * read is logged, and costs no other queue its series. A queue that Redis has lost is registered
 * again, and so goes on being reported until it is removed. While Redis is full and refuses
 * adds, each scrape drops every queue's run history to make room. It never throws.
 */
export function exportQueueGauges(
  redis: RedisConnection,
  options: QueueGaugesOptions = {},
): Disposable {
  const telemetry = createTelemetry(options.telemetry);
  const { metrics, log } = telemetry;
  const admin = new QueueAdmin(redis);
  const lease = options.roster && new RosterLease(options.roster.client, options.roster.namespace);
  const stack = new DisposableStack();
  const roster = stack.use(new Roster({ redis, admin, lease, telemetry }));
  const warn = (message: string, queue?: string) => (error: unknown) => {
    log.warn({ queue, cause: messageOf(error) }, message);
    return [];
  };
  const read = async () => {
    if (redis.problem()) return [];
    await admin.retireOldQueues().catch(warn('cannot retire the queues of an earlier release'));
    const statuses = await pMap(
      await roster.list().catch(warn('cannot list the queues')),
      (id) => admin.status(id).catch(warn("cannot read a queue's status", qualifiedName(id))),
      { concurrency: 64 },
    );
    const all = statuses.flat();
    // A replica gives up only its own queue's history, and only while its own adds are refused.
    if (all.some(({ refusal }) => refusal?.includes('OOM')) && (await admin.isRedisFull())) {
      const drop = (id: QueueId) =>
        admin.dropHistory(id).catch(warn("cannot drop a queue's history", qualifiedName(id)));
      await pMap(all, drop, { concurrency: 64 });
    }
    return all;
  };
  stack.use(exportStatuses(metrics, read));
  return stack;
}
