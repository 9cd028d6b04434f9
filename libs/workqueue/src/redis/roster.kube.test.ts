import { KubeClient, Lease } from 'coppice/kube';
import { connectRedis } from 'coppice/redis';
import { sharedControlPlane, startValkey } from 'coppice/testing';
import { expect, test } from 'vitest';
import { exportQueueGauges, QueueAdmin, redisQueues } from '../index.ts';
import { as, observed, usersConfig } from '../rig.fixture.ts';
import { prefixOf } from './layout.ts';
import { thatFit } from './roster-lease.ts';

const plane = await sharedControlPlane();

test('a queue with no replica outlasts Redis and the exporter, until it is removed', async () => {
  const namespace = await plane.createNamespace('roster');
  const create = (args: string) => plane.kubectl(`-n ${namespace} create ${args}`.split(' '));
  await create('role leases --verb=get,create,update --resource=leases');
  await create(`rolebinding leases --role=leases --serviceaccount=${namespace}:exporter`);
  const { token } = await plane.serviceAccount(namespace, 'exporter');
  const { telemetry, sample } = observed();
  await using client = await KubeClient.connect({
    kubeconfig: plane.kubeconfigFor({ token }),
    telemetry,
  });
  await using valkey = await startValkey({ config: usersConfig() });
  await using root = connectRedis(valkey.url, observed());
  await using redis = connectRedis(as('platform', valkey.url), { telemetry });
  const admin = new QueueAdmin(redis);
  const startExporter = () =>
    exportQueueGauges(redis, { telemetry, roster: { client, namespace } });
  const stored = async () => {
    const lease = await plane.client.get(Lease, { namespace, name: 'coppice-queue-roster' });
    return JSON.parse(lease.metadata.annotations['coppice.dev/queues']);
  };
  const state = async (name: string) => [
    await sample('workqueue_workers', { name }),
    await sample('workqueue_paused', { name }),
  ];

  {
    await using operator = connectRedis(as('operator', valkey.url), observed());
    await using queues = redisQueues(operator, observed());
    for (const name of ['down', 'paused']) queues.queue(name);
    await expect.poll(() => admin.names()).toEqual(['down', 'paused']);
  }
  const paused = { namespace: 'shop', name: 'paused' };
  const stateKey = `${prefixOf(redis.keys, 'queue', paused)}state`;
  await admin.pause(paused);
  {
    using _exporter = startExporter();
    await expect.poll(stored).toEqual([
      ['shop', 'down', 0],
      ['shop', 'paused', expect.any(Number)],
    ]);
    // What the exporter meets if Redis is flushed between its list and its read of the pause.
    expect(await root.client.del(stateKey)).toBe(1);
    await expect.poll(() => state('paused')).toEqual([0, 1]);

    await root.client.flushall();
    await expect.poll(() => state('down')).toEqual([0, 0]);
  }

  await valkey.stop();
  using _exporter = startExporter();
  await valkey.start();
  await expect.poll(() => state('down')).toEqual([0, 0]);
  expect(await state('paused')).toEqual([0, 1]);
  expect(await admin.status('down')).toMatchObject({ sinceDataLossMs: expect.any(Number) });

  // A damaged time of the pause does not hide a resume.
  await expect.poll(() => root.client.hset(stateKey, 'pausedAt', '1e300')).toBe(0);
  await admin.resume(paused);
  await expect.poll(stored).toContainEqual(['shop', 'paused', 0]);
  expect(await state('paused')).toEqual([0, 0]);

  await admin.remove('down');
  await expect.poll(stored).toHaveLength(1);
  await expect.poll(() => root.client.flushall()).toBe('OK');
  await expect.poll(() => admin.names()).toEqual(['paused']);
  expect(await state('down')).toEqual([undefined, undefined]);
});

test("one namespace's many queues crowd no other's out of the roster", () => {
  const flood = Array.from({ length: 5_000 }, (_, n) => ({
    namespace: 'a',
    name: String(n).padEnd(200, 'x'),
    pausedAt: 0,
  }));
  const other = { namespace: 'z', name: 'q', pausedAt: 0 };
  const kept = thatFit([...flood, other]);
  expect(kept).toContain(other);
  expect(kept.length).toBeLessThan(1_000);
});
