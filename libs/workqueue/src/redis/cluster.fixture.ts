import { connectRedis } from 'coppice/redis';
import { startValkey, until } from 'coppice/testing';
import { observed, usersConfig } from '../rig.fixture.ts';

/** A cluster of `size` primaries with equal shares of the slots. Each `client` may do anything. */
export async function startCluster(size: number, moreConfig = '') {
  const stack = new AsyncDisposableStack();
  const config = `cluster-enabled yes\n${moreConfig}\n${usersConfig()}`;
  const share = Math.ceil(16_384 / size);
  const nodes = await Promise.all(
    Array.from({ length: size }, async (_, index) => {
      const valkey = stack.use(await startValkey({ config }));
      const { client } = stack.use(connectRedis(valkey.url, observed()));
      const slots = [index * share, Math.min((index + 1) * share, 16_384) - 1];
      await client.call('CLUSTER', 'SET-CONFIG-EPOCH', index + 1);
      await client.call('CLUSTER', 'ADDSLOTSRANGE', ...slots);
      return { valkey, client, slots, id: String(await client.call('CLUSTER', 'MYID')) };
    }),
  );
  for (const [index, { client }] of nodes.entries()) {
    await client.call('CLUSTER', 'MEET', '127.0.0.1', nodes[(index + 1) % size].valkey.port);
  }
  const isFormed = async () =>
    (await Promise.all(nodes.map(({ client }) => client.cluster('INFO')))).every((info) =>
      info.includes('cluster_state:ok'),
    );
  await until('the cluster', isFormed);
  const url = `redis+cluster://127.0.0.1:${nodes[0].valkey.port}`;

  /** Resolves once the replica has its primary's data, and every primary knows of it. */
  async function addReplica(primary: (typeof nodes)[number]) {
    const valkey = stack.use(await startValkey({ config }));
    const { client } = stack.use(connectRedis(valkey.url, observed()));
    await client.call('CLUSTER', 'MEET', '127.0.0.1', primary.valkey.port);
    await until('the replica to join', () => client.call('CLUSTER', 'REPLICATE', primary.id));
    await until('the replica to sync', async () =>
      (await client.info('replication')).includes('master_link_status:up'),
    );
    for (const node of nodes) {
      await until('the replica to be known', async () =>
        String(await node.client.call('CLUSTER', 'NODES')).includes(`slave ${primary.id}`),
      );
    }
    return { valkey, client };
  }
  return { nodes, url, addReplica, [Symbol.asyncDispose]: () => stack.disposeAsync() };
}
