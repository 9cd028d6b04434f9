import { ConfigMap, crdOf, defineKind, Namespace, Secret } from 'coppice/kube';
import { changed, channel, generationChanged, labelsChanged, watches } from 'coppice/sources';
import { describe, test } from 'vitest';
import { z } from 'zod';
import { admin, Chore, chore, configMap, read, setUp } from '../operator.fixture.ts';

const when = generationChanged;
const child = { ...ConfigMap, metadata: { name: 'child' }, data: { a: 'b' } };

describe.concurrent('a controller', () => {
  test('repairs what it owns, and never runs for an object that is gone', async ({ expect }) => {
    await using it = await setUp();
    const replica = await it.control({
      owns: [ConfigMap],
      reconcile: async (owner, { client }) => void (await client.apply(child, { owner })),
    });
    const owner = await admin.create(chore(it.namespace, 'a'));
    const made = configMap(it.namespace, 'child');
    await expect.poll(() => read(made)).toBeDefined();
    await admin.patch(made, { data: { a: 'drift' } });
    await expect.poll(() => read(made)).toMatchObject({ data: { a: 'b' } });
    await admin.delete(made);
    await expect.poll(() => read(made)).toBeDefined();
    await admin.delete(owner);
    await expect
      .poll(() => replica.metric('coppice_reconcile_skipped_total', 'absent'))
      .toBeGreaterThan(0);
  });

  test('follows a mapped watch, for the old and the new object, through its predicate', async ({
    expect,
  }) => {
    await using it = await setUp();
    const { namespace } = it;
    const runs = [];
    const toChore = ({ metadata }) => [{ namespace, name: metadata.labels.for }];
    const replica = await it.control({
      when: () => false,
      concurrency: 1,
      sources: [watches(ConfigMap, toChore, { labelSelector: 'for', when: labelsChanged })],
      reconcile: ({ metadata }) => void runs.push(metadata.name),
    });
    await Promise.all(['a', 'b', 'c'].map((name) => admin.create(chore(namespace, name))));
    await replica.ready();
    using chores = replica.cache.watch(Chore);
    await expect.poll(() => chores.list()).toHaveLength(3);
    const map = await admin.create({
      ...ConfigMap,
      metadata: { namespace, name: 'm', labels: { for: 'a' } },
    });
    await expect.poll(() => runs).toEqual(['a']);
    await admin.patch(map, { metadata: { labels: { for: 'b' } } });
    await expect.poll(() => runs.toSorted()).toEqual(['a', 'a', 'b']);
    await admin.patch(map, { data: { not: 'a label' } });
    await admin.create({
      ...ConfigMap,
      metadata: { namespace, name: 'last', labels: { for: 'c' } },
    });
    await expect.poll(() => runs.slice(3)).toEqual(['c']);
  });

  test.for([
    { part: 'mapper', when: undefined },
    { part: 'predicate', when: changed(({ data }) => data.for) },
  ])('sees the correction of an object on which its $part threw', async (row, { expect }) => {
    await using it = await setUp();
    const { namespace } = it;
    const runs = [];
    const toChore = ({ data }) => [{ namespace, name: data.for }];
    const options = { fieldSelector: 'metadata.name=m', when: row.when };
    await admin.create(chore(namespace, 'a'));
    const map = await admin.create(configMap(namespace, 'm'));
    const replica = await it.control({
      when: () => false,
      sources: [watches(ConfigMap, toChore, options)],
      reconcile: ({ metadata }) => void runs.push(metadata.name),
    });
    await expect.poll(() => replica.logs.some(({ level }) => level === 'error')).toBe(true);
    await admin.patch(map, { data: { for: 'a' } });
    await expect.poll(() => runs).toEqual(['a']);
    expect(replica.logs.map(({ msg }) => msg).join()).toContain(`a ${row.part} failed`);
  });

  test('takes events from a channel', async ({ expect }) => {
    await using it = await setUp();
    const object = await admin.create(chore(it.namespace, 'a'));
    const events = channel();
    let runs = 0;
    await events.send(object.metadata);
    await it.control({ when: () => false, sources: [events.source], reconcile: () => void runs++ });
    await expect.poll(() => runs).toBe(1);
    await events.send(object.metadata);
    await expect.poll(() => runs).toBe(2);
  });
});

describe.concurrent('a kind that a reconcile asks to watch', () => {
  test('is watched in that namespace only, and only while it is asked for', async ({ expect }) => {
    await using it = await setUp({ count: 3 });
    const replica = await it.control({
      when,
      concurrency: 1, // The wait for the list must not need a free worker.
      async reconcile(owner, { client, watchOwned }) {
        if (owner.spec.n > 0) return;
        await watchOwned('configmaps');
        await client.apply(child, { owner });
      },
    });
    const streams = () => replica.metric('coppice_cache_streams', 'configmaps');
    const owner = await admin.create(chore(it.namespace, 'a'));
    const made = configMap(it.namespace, 'child');
    await expect.poll(() => read(made)).toBeDefined();
    expect(await streams()).toBe(1);
    await admin.delete(made);
    await expect.poll(() => read(made)).toBeDefined();
    await admin.patch(owner, { spec: { n: 1 } });
    await expect.poll(streams).toBe(0);
    await admin.patch(owner, { spec: { n: 0 } });
    await expect.poll(streams).toBe(1);
    await admin.delete(owner);
    await expect.poll(streams).toBe(0);
  });

  test('can come before its CRD, whose arrival does not wait for the retry', async ({ expect }) => {
    await using it = await setUp();
    const Late = defineKind({
      group: `late.${Chore.group}`,
      version: 'v1',
      kind: 'Late',
      plural: 'lates',
      spec: z.object({}),
    });
    const outcomes = [];
    await it.control({
      backoff: { baseMs: 600_000, maxMs: 600_000 },
      async reconcile(_, { watchOwned }) {
        await watchOwned(Late).catch((error) => Promise.reject((outcomes.push(error.name), error)));
        outcomes.push('watched');
      },
    });
    await admin.create(chore(it.namespace, 'a'));
    await expect.poll(() => outcomes).toEqual(['UnknownKindError']);
    await admin.create(crdOf(Late));
    await expect.poll(() => outcomes).toContain('watched');
  });

  test('is refused promptly if it is forbidden, cluster-scoped, or one too many', async ({
    expect,
  }) => {
    await using it = await setUp();
    const errors = [];
    await it.control({
      when,
      async reconcile(_, { watchOwned }) {
        const unknown = Array.from({ length: 64 }, (_, n) => ({
          apiVersion: '../nonsense',
          kind: `K${n}`,
        }));
        if (errors.length > 0) return;
        for (const kind of [Secret, Namespace, ...unknown])
          errors.push(await watchOwned(kind).catch((error) => error.message));
      },
    });
    await admin.create(chore(it.namespace, 'a'));
    await expect.poll(() => errors).toHaveLength(66);
    expect(errors[0]).toContain(`cannot list secrets in "${it.namespace}": 403 Forbidden`);
    expect(errors[1]).toContain('that kind is cluster-scoped');
    expect(errors[2]).toContain('has no kind "../nonsense/K0"');
    expect(errors[65]).toContain('at most 64 kinds');
  });
});
