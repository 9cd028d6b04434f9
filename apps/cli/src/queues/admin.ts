import { messageOf } from 'coppice/kube';
import { qualifiedName, QueueAdmin } from 'coppice/workqueue';
import pMap from 'p-map';
import { connect } from '../cluster.ts';
import { diagnosed, type DiagnosedQueue, type UnreadableQueue } from './describe.ts';
import { reachRedis, type RedisFlags } from './redis.ts';

/** Opens an admin of the queues. With `leases`, it can also write pauses to the cluster. */
export async function openAdmin(
  flags: RedisFlags,
  { leases }: { leases: boolean },
): Promise<AsyncDisposable & { admin: QueueAdmin }> {
  await using stack = new AsyncDisposableStack();
  const { redis } = stack.use(await reachRedis(flags));
  // With --redis-url there may be no kubeconfig. A live replica then writes the Lease.
  const client = leases ? stack.use(await connect(flags).catch(() => undefined)) : undefined;
  const admin = new QueueAdmin(redis, { client, platformNamespace: flags.namespace });
  return Object.assign(stack.move(), { admin });
}

/** Every queue. One that cannot be read is listed as such, and hides no other. */
export async function listQueues(admin: QueueAdmin): Promise<(DiagnosedQueue | UnreadableQueue)[]> {
  const ids = await admin.list();
  const byName = Map.groupBy(ids, ({ name }) => name);
  return pMap(
    ids,
    (id) =>
      admin.status(id).then(
        (status) =>
          diagnosed(status, byName.get(id.name)?.length === 1 ? id.name : qualifiedName(id)),
        (error: unknown) => ({ ...id, state: 'unreadable' as const, advice: messageOf(error) }),
      ),
    { concurrency: 64 },
  );
}
