import { setTimeout as sleep } from 'node:timers/promises';
import { test } from 'vitest';
import { as, rig } from '../rig.fixture.ts';
import { startCluster } from './cluster.fixture.ts';

test.concurrent.for([
  ['that is up to date', false],
  ['that lacks the last adds', true],
])(
  'after a failover to a replica %s, every key runs, and none twice at once',
  async ([, lags], { expect }) => {
    const config =
      'cluster-node-timeout 2000\ncluster-replica-validity-factor 0\nrepl-diskless-sync-delay 0';
    await using cluster = await startCluster(3, config);
    // The node that fails is also the only one that the URL names. It has slot 3, and so this name.
    const [primary, name] = [cluster.nodes[0], 'jobs-82'];
    const replica = await cluster.addReplica(primary);
    await using it = rig(as('operator', cluster.url));

    const backends = [it.replica(), it.replica()];
    const queues = backends.map((backend) => backend.queue(name));
    const maps = backends.map((backend) => backend.sharedMap(name));
    const [waiting, running, overlaps] = [new Set<string>(), new Set<string>(), [] as string[]];
    let count = 0;
    const add = () => {
      const key = `t${count % 10}/${count}`;
      waiting.add(key);
      queues[count % 2].add(key);
      maps[count++ % 2].set(key, 'v');
    };
    let isSlow = true;
    for (const queue of queues) {
      queue.onReset((options) => waiting.forEach((key) => queue.add(key, options)));
      queue.work(
        async ({ key }) => {
          if (running.has(key)) overlaps.push(key);
          running.add(key);
          if (isSlow) await sleep(200);
          running.delete(key);
          waiting.delete(key);
          return undefined;
        },
        { concurrency: 2 },
      );
    }
    const addMany = async () => {
      for (let n = 0; n < 500; n++) add();
      await Promise.all([...queues, ...maps].map((each) => each.flush()));
    };
    await addMany();
    await expect.poll(() => waiting.size).toBeLessThan(500);
    if (lags) {
      await replica.client.config('SET', 'primaryuser', 'nobody', 'primaryauth', 'wrong');
      await primary.client.call('CLIENT', 'KILL', 'TYPE', 'replica');
      await addMany();
    }

    await primary.valkey.stop();
    const adding = setInterval(add, 20);
    await expect
      .poll(() => replica.client.info('replication'))
      .toContain('role:master')
      .finally(() => clearInterval(adding));
    isSlow = false;

    await expect.poll(() => waiting.size, { timeout: 60_000 }).toBe(0);
    await expect.poll(() => maps.map((map) => [...map.entries()].length)).toEqual([count, count]);
    expect(overlaps).toEqual([]);
    if (lags) expect(it.lines.join('')).toContain('Redis has lost data');
  },
);
