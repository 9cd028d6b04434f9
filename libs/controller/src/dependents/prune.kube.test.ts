import { once } from 'node:events';
import { ConfigMap } from 'coppice/kube';
import { until } from 'coppice/testing';
import { describe, test } from 'vitest';
import { admin, configMap, read } from '../operator.fixture.ts';
import { startSlowProxy } from '../slow-proxy.fixture.ts';
import { map, startWorld } from './dependents.fixture.ts';

const making =
  (...names) =>
  async (_, { child }) => {
    for (const name of names) await child(map(name));
  };
const recordOf = async ({ owner }) =>
  Object.entries((await read(owner)).metadata.annotations ?? {});

describe.concurrent('pruning', () => {
  test.for([
    ['waits', (_, { wait }) => wait('for now')],
    ['lacks an object that it tracks', (_, { track }) => track(ConfigMap, { name: 'absent' })],
    [
      'hides that it waited',
      (_, { track }) => track(ConfigMap, { name: 'absent' }).catch(() => undefined),
    ],
    ['throws', () => Promise.reject(new Error('broken'))],
    ['hides that a child failed', (_, { child }) => child(map('Bad_Name')).catch(() => undefined)],
    ['is aborted', (_, { signal }) => once(signal, 'abort').then(() => undefined)],
  ])('does not follow a run that %s', async ([, incomplete], { expect }) => {
    const controller = { timeoutMs: 3_000, backoff: { baseMs: 50, maxMs: 200 } };
    await using world = await startWorld(making('a', 'b'), { controller });
    await expect.poll(world.names).toEqual(['a', 'b']);
    world.reconcile = incomplete;
    await world.runWhole();
    expect(await world.names()).toEqual(['a', 'b']);
    world.reconcile = making('a');
    await world.runWhole();
    await expect.poll(world.names).toEqual(['a']);
  });

  test('leaves what copied the marks, and what the operator applied by itself', async ({
    expect,
  }) => {
    await using world = await startWorld(async (owner, { child, client }) => {
      await child(map('child'));
      await client.apply(map('by-hand'), { owner });
    });
    await expect.poll(world.names).toEqual(['by-hand', 'child']);
    const { annotations, ownerReferences } = (await world.find('child')).metadata;
    for (const [name, metadata] of [
      ['marks', { annotations }],
      ['marks-and-owner', { annotations, ownerReferences }],
    ])
      await admin.create({
        ...ConfigMap,
        metadata: { namespace: world.namespace, name, ...metadata },
      });
    world.reconcile = making();
    await world.runWhole();
    await expect.poll(world.names).toEqual(['by-hand', 'marks', 'marks-and-owner']);
    await expect.poll(() => recordOf(world)).toEqual([]);
  });

  test('finds a child that the selector in `owns` leaves out', async ({ expect }) => {
    const controller = { owns: [{ kind: ConfigMap, labelSelector: 'watched' }] };
    await using world = await startWorld(making('a'), { controller });
    await expect.poll(world.names).toEqual(['a']);
    world.reconcile = making();
    await world.runWhole();
    await expect.poll(world.names).toEqual([]);
  });

  test('survives a restart and a wipe of Redis', async ({ expect }) => {
    await using world = await startWorld(making('a'), { redis: true });
    await expect.poll(world.names).toEqual(['a']);
    expect(await recordOf(world)).toEqual([
      [`${world.namespace}.chore.children.coppice.dev/kinds`, 'configmaps'],
    ]);
    await world.replica.stop();
    await world.valkey.stop();
    await world.valkey.start();
    world.reconcile = making();
    await world.launch();
    await expect.poll(world.names).toEqual([]);
  });

  test('does not go by a list that has not synced', async ({ expect }) => {
    const controller = { owns: [ConfigMap] };
    await using world = await startWorld(making('a', 'b'), { controller });
    await expect.poll(world.names).toEqual(['a', 'b']);
    await world.replica.stop();
    const [asked, gate] = [Promise.withResolvers(), Promise.withResolvers()];
    const beforeList = ({ pathname }) =>
      pathname.endsWith('/configmaps') && (asked.resolve(), gate.promise);
    const proxy = world.use(await startSlowProxy({ beforeList }));
    world.reconcile = making('a');
    const replica = await world.launch(proxy);
    await asked.promise;
    await expect.poll(() => replica.metric('skipped_total', 'not-synced')).toBeGreaterThan(0);
    expect(await world.names()).toEqual(['a', 'b']);
    gate.resolve();
    await expect.poll(world.names).toEqual(['a']);
    expect(await recordOf(world)).toEqual([]);
  });

  test('takes from an edited record only where to look', async ({ expect }) => {
    await using world = await startWorld(making('a'));
    const [[annotation]] = await until('the record', async () => {
      const record = await recordOf(world);
      return record.length > 0 && record;
    });
    await admin.create(configMap(world.namespace, 'theirs'));
    const junk = ['configmaps', '../nodes', 'nodes', 'absent.example.com', 'x'.repeat(999)];
    await admin.patch(world.owner, { metadata: { annotations: { [annotation]: junk.join() } } });
    await world.runWhole();
    await expect.poll(() => recordOf(world)).toEqual([[annotation, 'configmaps']]);
    expect(await world.names()).toEqual(['a', 'theirs']);
  });
});
