import { ConfigMap } from 'coppice/kube';
import { generationChanged } from 'coppice/sources';
import { findProgram, run } from 'coppice/testing';
import { describe, test } from 'vitest';
import { startSlowProxy } from '../slow-proxy.fixture.ts';
import {
  admin,
  chore,
  configMap,
  movingScope,
  occupier,
  read,
  setUp,
} from '../operator.fixture.ts';

const when = generationChanged;

describe.concurrent('replicas that share a Redis', () => {
  test('reconcile a change once, however many of them saw it', async ({ expect }) => {
    await using it = await setUp({ redis: true });
    const runs = [];
    const reconcile = ({ spec }) => void runs.push(spec.n);
    const replicas = await Promise.all([1, 2, 3].map(() => it.control({ when, reconcile })));
    await Promise.all(replicas.map((replica) => replica.ready()));
    const object = await admin.create(chore(it.namespace, 'a', 100));
    for (let n = 100; n < 120; n++) {
      await expect.poll(() => runs.at(-1), { interval: 5 }).toBe(n);
      await admin.patch(object, { spec: { n: n + 1 } });
    }
    await expect.poll(() => runs.at(-1)).toBe(120);
    expect(runs.length).toBeLessThanOrEqual(21 * 1.2);
  });

  test("never read older than the change, or than the last run's writes, on a replica that lags", async ({
    expect,
  }) => {
    await using it = await setUp({ redis: true, count: 2 });
    const [namespace, other] = it.namespaces;
    const proxy = it.use(await startSlowProxy());
    const busy = occupier();
    const seen = [];
    const settings = { when, owns: [ConfigMap], concurrency: 1 };
    const prompt = await it.control({
      ...settings,
      async reconcile({ metadata }, { client }) {
        if (metadata.name === 'block') return busy.block();
        await client.apply(configMap(namespace, 'written', { by: 'prompt' }));
        return undefined;
      },
    });
    const object = await admin.create(chore(namespace, 'a'));
    await expect.poll(() => prompt.metric('controller_runtime_reconcile_total', 'success')).toBe(1);
    await admin.create(chore(other, 'block'));
    await busy.taken;

    // This one lists what there is now, with nothing to do, and from then on hears of nothing.
    proxy.lag();
    const lagging = await it.control(
      {
        ...settings,
        when: () => false,
        async reconcile({ spec }, { client }) {
          seen.push([
            spec.n,
            (await client.find(ConfigMap, { namespace, name: 'written' }))?.data.by,
          ]);
          await client.apply(configMap(namespace, 'written', { by: `run ${spec.n}` }));
        },
      },
      proxy,
    );
    await lagging.ready();
    await admin.patch(object, { spec: { n: 1 } });
    await expect
      .poll(() => lagging.metric('controller_runtime_reconcile_total', 'success'))
      .toBe(1);
    await admin.patch(object, { spec: { n: 2 } });
    await expect
      .poll(() => seen)
      .toEqual([
        [1, 'prompt'],
        [2, 'run 1'],
      ]);
    busy.release();
  });

  test('lose no key, and bounce none, while their scopes differ', async ({ expect }) => {
    await using it = await setUp({ redis: true, count: 2 });
    const [both, added] = it.namespaces;
    const [ahead, behind] = [movingScope([both]), movingScope([both])];
    const busy = occupier();
    const runs = [];
    const reconcile = ({ metadata }) =>
      metadata.name === 'block' ? busy.block() : void runs.push(metadata.namespace);
    await it.control({ when, concurrency: 1, reconcile }, { scope: ahead.source });
    await admin.create(chore(both, 'block'));
    await busy.taken;
    const late = await it.control({ when, concurrency: 1, reconcile }, { scope: behind.source });
    await late.ready();
    await admin.create(chore(added, 'a'));
    ahead.set([both, added]);
    const dropped = () => late.metric('coppice_reconcile_skipped_total', 'out-of-scope');
    await expect.poll(dropped).toBe(1);
    behind.set([both, added]);
    await expect.poll(() => runs).toEqual([added]);
    expect(await dropped()).toBe(1);
    busy.release();
  });

  test('all watch a kind that one of them asked for, and still do when that one has gone', async ({
    expect,
  }) => {
    await using it = await setUp({ redis: true });
    const made = configMap(it.namespace, 'child');
    const first = await it.control({
      when,
      async reconcile(owner, { client, watchOwned }) {
        await watchOwned(ConfigMap);
        await client.apply(made, { owner });
      },
    });
    await admin.create(chore(it.namespace, 'a'));
    await expect.poll(() => read(made)).toBeDefined();
    // This one never asks, and never succeeds, so any watch that it has came through Redis.
    const seen = [];
    const second = await it.control({
      when: () => false,
      backoff: { baseMs: 600_000, maxMs: 600_000 },
      async reconcile(_, { client }) {
        seen.push(Boolean(await client.find(ConfigMap, made.metadata)));
        throw new Error('again');
      },
    });
    await expect.poll(() => second.metric('coppice_cache_streams', 'configmaps', 'synced')).toBe(1);
    await first.stop();
    await admin.delete(made);
    await expect.poll(() => seen.at(-1)).toBe(false);
  });

  test('have reconciled every object with the new version after a rolling upgrade', async ({
    expect,
  }) => {
    await using it = await setUp({ redis: true });
    const names = Array.from({ length: 20 }, (_, n) => `o${n}`);
    await Promise.all(names.map((name) => admin.create(chore(it.namespace, name))));
    const last = new Map();
    const start = async (version) => {
      const replica = await it.control({
        when,
        reconcile: ({ metadata }) => void last.set(metadata.name, version),
      });
      await replica.ready();
      return replica;
    };
    for (const old of [await start('old'), await start('old')]) {
      await start('new');
      await old.stop();
    }
    await expect.poll(() => [...last.values()]).toEqual(names.map(() => 'new'));
  });

  test('queue everything again when Redis is wiped, and are not ready while it is away', async ({
    expect,
  }) => {
    await using it = await setUp({ redis: true });
    const object = await admin.create(chore(it.namespace, 'a'));
    const runs = [];
    const replica = await it.control({ when, reconcile: ({ spec }) => void runs.push(spec.n) });
    await expect
      .poll(() => replica.metric('controller_runtime_reconcile_total', 'success'))
      .toBe(1);
    await run(await findProgram('valkey-cli'), ['-p', `${it.valkey.port}`, 'flushall']);
    await expect.poll(() => runs.length).toBeGreaterThan(1);
    await it.valkey.stop();
    await admin.patch(object, { spec: { n: 1 } });
    await expect.poll(replica.problem).toContain('Redis');
    await it.valkey.start();
    await expect.poll(() => runs.at(-1)).toBe(1);
    await replica.ready();
  });
});
