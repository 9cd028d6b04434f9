import { messageOf } from 'coppice/kube';
import { qualifiedName, QueueAdmin, type QueueId } from 'coppice/workqueue';
import pMap from 'p-map';
import { connect } from '../cluster.ts';
import type { QueueDetails } from './describe.ts';
import { diagnosed, type DiagnosedQueue, type UnreadableQueue } from './diagnose.ts';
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
  const [ids, isRedisFull] = await Promise.all([admin.list(), admin.isRedisFull()]);
  const byName = Map.groupBy(ids, ({ name }) => name);
  const diagnose = async (id: QueueId) => {
    const name = byName.get(id.name)?.length === 1 ? id.name : qualifiedName(id);
    const status = await admin.status(id);
    const runningKeys = status.running > 0 ? await admin.running(id) : [];
    return diagnosed(status, { name, isRedisFull, runningKeys });
  };
  return pMap(
    ids,
    (id) =>
      diagnose(id).catch((error: unknown) => ({
        ...id,
        state: 'unreadable' as const,
        advice: messageOf(error),
      })),
    { concurrency: 64 },
  );
}

/** One queue, with its running keys and the first page of its failing and terminal ones. */
export async function showQueue(admin: QueueAdmin, name: string): Promise<QueueDetails> {
  const status = await admin.status(name);
  const [isRedisFull, runningKeys, failingKeys, terminalKeys] = await Promise.all([
    admin.isRedisFull(),
    admin.running(status),
    admin.failing(status),
    admin.terminal(status),
  ]);
  const queue = diagnosed(status, { name, isRedisFull, runningKeys });
  return { ...queue, runningKeys, failingKeys, terminalKeys };
}
