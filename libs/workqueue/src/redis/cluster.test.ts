import { connectRedis } from 'coppice/redis';
import { startValkey, until } from 'coppice/testing';
import { afterAll, expect, test } from 'vitest';
import { contractSuite } from '../contract.fixture.ts';
import { modelSuite } from '../model.fixture.ts';
import { as, observed, rig, usersConfig } from '../rig.fixture.ts';

const stack = new AsyncDisposableStack();
afterAll(() => stack.disposeAsync());

const config = `cluster-enabled yes\n${usersConfig()}`;
const nodes = await Promise.all(
  [0, 1, 2].map(async (index) => {
    const valkey = stack.use(await startValkey({ config }));
    const { client } = stack.use(connectRedis(valkey.url, observed()));
    await client.call('CLUSTER', 'SET-CONFIG-EPOCH', index + 1);
    await client.call(
      'CLUSTER',
      'ADDSLOTSRANGE',
      index * 5462,
      Math.min(index * 5462 + 5461, 16383),
    );
    return { valkey, client };
  }),
);
for (const [index, { client }] of nodes.entries()) {
  await client.call('CLUSTER', 'MEET', '127.0.0.1', nodes[(index + 1) % 3].valkey.port);
}
const formed = async () =>
  (await Promise.all(nodes.map(({ client }) => client.cluster('INFO')))).every((info) =>
    info.includes('cluster_state:ok'),
  );
await until('the cluster', formed);
const open = () => rig(as('operator', `redis+cluster://127.0.0.1:${nodes[0].valkey.port}`));

contractSuite(open);
modelSuite(open, 3);

test('the queues were spread over all three nodes', async () => {
  await using it = open();
  const backend = it.replica();
  for (const name of ['a', 'b', 'c']) backend.queue(name).add('key');
  const queuesOn = ({ client }: (typeof nodes)[number]) => client.keys('*queue:{?}:keys');
  await expect
    .poll(async () => (await Promise.all(nodes.map(queuesOn))).map((k) => k.length))
    .toEqual([1, 1, 1]);
  await expect.poll(() => it.admin.names()).toEqual(expect.arrayContaining(['a', 'b', 'c']));
});

test('keys are queued again when the nodes restart empty', async () => {
  await using it = open();
  const [queue, runs] = [it.queue(), it.runs()];
  queue.onReset((options) => queue.add('t/again', options));
  queue.work(runs.handler, { concurrency: 1 });
  await it.reaches({ workers: 1 });
  for (const { valkey } of nodes) await valkey.stop();
  queue.add('t/held');
  for (const { valkey } of nodes) await valkey.start();
  runs.release();
  await expect.poll(() => runs.keys).toEqual(expect.arrayContaining(['t/again', 't/held']));
});
