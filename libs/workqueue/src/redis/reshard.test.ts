import { setTimeout as sleep } from 'node:timers/promises';
import { findProgram, run } from 'coppice/testing';
import { expect, test } from 'vitest';
import { as, rig } from '../rig.fixture.ts';
import { startCluster } from './cluster.fixture.ts';

test('a reshard with 10,000 keys waiting ends, every key runs, and a map stays whole', async () => {
  await using cluster = await startCluster(2);
  await using it = rig(as('operator', cluster.url));
  const [from, to] = cluster.nodes;
  // A reshard moves a node's lowest slots first, and this name is in slot 3.
  const name = 'jobs-82';
  expect(await from.client.call('CLUSTER', 'KEYSLOT', name)).toBe(3);

  const backend = it.replica();
  const [queue, map] = [backend.queue(name), backend.sharedMap(name)];
  const waiting = new Set<string>();
  const add = (n: number) => {
    waiting.add(`t${n % 50}/${n}`);
    queue.add(`t${n % 50}/${n}`, { event: 'e', versions: { pods: '1' } });
  };
  for (let n = 0; n < 10_000; n++) add(n);
  await queue.flush();
  let isResharding = true;
  let changes = 0;
  queue.work(
    async ({ key }) => {
      waiting.delete(key);
      if (isResharding) await sleep(20);
      return undefined;
    },
    { concurrency: 4 },
  );
  await expect.poll(() => waiting.size).toBeLessThan(10_000);
  const changing = setInterval(() => {
    add(10_000 + changes);
    map.set(`k${changes++}`, 'v');
  }, 10);

  await run(await findProgram('valkey-cli'), [
    ...['--cluster', 'reshard', `127.0.0.1:${from.valkey.port}`, '--cluster-yes'],
    ...['--cluster-from', from.id, '--cluster-to', to.id, '--cluster-slots', '4'],
  ]).finally(() => {
    clearInterval(changing);
    isResharding = false;
  });

  expect(await from.client.call('CLUSTER', 'COUNTKEYSINSLOT', 3)).toBe(0);
  await expect.poll(() => waiting.size, { timeout: 60_000 }).toBe(0);
  await map.flush();
  const copy = it.replica().sharedMap(name);
  await copy.flush();
  expect([...copy.entries()]).toHaveLength(changes);
  expect(it.lines.join('')).not.toContain('Redis has lost data');
});
