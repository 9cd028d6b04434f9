import { systemClock } from '#base';
import { ConfigMap, Namespace, Secret } from 'coppice/kube';
import { generationChanged, watches } from 'coppice/sources';
import { describe, test, vi } from 'vitest';
import { admin, chore, Chore, configMap, occupier, setUp } from '../operator.fixture.ts';
import { startSlowProxy } from '../slow-proxy.fixture.ts';
import { Barrier } from './barrier.ts';

const when = generationChanged;
const selected = { labelSelector: 'input' };
const input = (namespace, value) => ({
  ...configMap(namespace, 'a', { value }),
  metadata: { namespace, name: 'a', labels: { input: 'yes' } },
});
const sameName = ({ metadata }) => [metadata];
const byNamespace = (informer) => informer.index(({ metadata }) => [metadata.namespace]);
const successes = (replica) => replica.metric('controller_runtime_reconcile_total', 'success');

test('versions that the server has not reached are dropped from the queue', async ({ expect }) => {
  await using it = await setUp({ redis: true });
  await admin.create(chore(it.namespace, 'a'));
  const replica = await it.control({ reconcile: () => undefined });
  await expect.poll(() => successes(replica)).toBeGreaterThan(0);

  // What a process that was stopped before a restore of etcd leaves in Redis.
  const versions = { [`chores.${Chore.group}/${it.namespace}`]: '9000000000' };
  const queue = replica.queues.queue(`${replica.name}.chore`);
  queue.add(`${it.namespace}/a`, { versions });
  await expect.poll(() => JSON.stringify(replica.logs)).toContain('has not reached; dropping them');
  await replica.stop();

  const seen = [];
  await it.start((operator) =>
    operator.task(({ queues, name }) => {
      const same = queues.queue(`${name}.chore`);
      same.add(`${it.namespace}/a`);
      same.work(async (run) => void seen.push(run.versions), { concurrency: 1 });
    }),
  );
  await expect.poll(() => seen).not.toEqual([]);
  expect(JSON.stringify(seen)).not.toContain('9000000000');
});

describe.concurrent('a change that a replica with a lagging watch is given', () => {
  test.for([
    { through: 'an informer', source: {}, reader: {} },
    { through: 'an informer with the same selector', source: selected, reader: selected },
    { through: 'an informer with another selector', source: {}, reader: selected },
    { through: 'an informer that is no source', source: { metadataOnly: true }, reader: {} },
    { through: 'an index', source: {}, reader: {}, indexed: true },
    { through: 'an informer, if it is a deletion', source: {}, reader: {}, deletes: true },
  ])('is seen by some run through $through', async (row, { expect }) => {
    await using it = await setUp({ redis: true, count: 2 });
    const [namespace, other] = it.namespaces;
    const stored = await admin.create(input(namespace, 'old'));
    await admin.create(chore(namespace, 'a'));
    const busy = occupier();
    const settings = { when, concurrency: 1, sources: [watches(ConfigMap, sameName, row.source)] };
    await admin.create(chore(other, 'block'));
    await it.control({
      ...settings,
      reconcile: ({ metadata }) => (metadata.name === 'block' ? busy.block() : undefined),
    });
    await busy.taken;

    const proxy = it.use(await startSlowProxy());
    const seen = [];
    let informer, index;
    const lagging = await it.start((operator) => {
      operator.task(({ cache }) => {
        informer = cache.watch(ConfigMap, row.reader);
        if (row.indexed) index = byNamespace(informer);
      });
      operator.controller(Chore, {
        ...settings,
        reconcile() {
          const object = index
            ? index.get(namespace).find(({ data }) => data.value)
            : informer.get(stored.metadata);
          seen.push(object?.data.value ?? 'gone');
        },
      });
    }, proxy);
    await lagging.ready();
    await expect.poll(() => seen).toContain('old');
    // With one slot, this run comes after every one that the start has queued.
    await admin.create(chore(namespace, 'last'));
    await expect.poll(() => lagging.logs.some(({ key }) => key === `${namespace}/last`)).toBe(true);
    await expect.poll(() => lagging.metric('workqueue_unfinished_work_seconds')).toBe(0);

    proxy.lag(/configmaps/);
    const before = seen.length;
    await (row.deletes ? admin.delete(stored) : admin.patch(stored, { data: { value: 'new' } }));
    await expect.poll(() => seen.length).toBeGreaterThan(before);
    proxy.catchUp();
    await expect.poll(() => seen.at(-1)).toBe(row.deletes ? 'gone' : 'new');
    busy.release();
  });

  test('waits for the watch, and runs once, if that catches up in time', async ({ expect }) => {
    await using it = await setUp();
    const proxy = it.use(await startSlowProxy());
    const seen = [];
    const replica = await it.control(
      {
        when,
        cacheWaitMs: 120_000,
        sources: [({ cache }) => cache.watch(ConfigMap)],
        async reconcile({ metadata }, { cache, client }) {
          using informer = cache.watch(ConfigMap);
          seen.push(informer.get(metadata)?.data.value);
          if (seen.length > 1) return undefined;
          await client.create(input(it.namespace, 'written'));
          return { requeueAfterMs: 0 };
        },
      },
      proxy,
    );
    await replica.ready();
    proxy.lag(/configmaps/);
    await admin.create(chore(it.namespace, 'a'));
    await expect.poll(() => replica.metric('reconcile_total', 'requeue_after')).toBe(1);
    await expect.poll(() => replica.metric('controller_runtime_active_workers')).toBe(1);
    proxy.catchUp();
    await expect.poll(() => seen).toEqual([undefined, 'written']);
  });

  test('is queued again with its version, which the queue keeps only for minutes', async ({
    expect,
  }) => {
    await using it = await setUp();
    const proxy = it.use(await startSlowProxy());
    const { cache, signal } = await it.start(() => undefined, proxy);
    using informer = cache.watch(ConfigMap);
    await expect.poll(() => informer.state(it.namespace)).toBe('synced');
    const requeue = vi.fn();
    const barrier = new Barrier({
      clock: systemClock,
      onVersionAhead: () => undefined,
      cache,
      declared: new Set(),
      cacheWaitMs: 0,
      requeue,
      signal,
    });

    proxy.lag(/configmaps/);
    const stored = await admin.create(input(it.namespace, 'first'));
    const { metadata } = await admin.patch(stored, { data: { value: 'second' } });
    const versions = { [`configmaps./${it.namespace}`]: metadata.resourceVersion };
    await barrier.admit(metadata, versions, signal);
    proxy.catchUp();
    await expect.poll(() => requeue.mock.calls).toEqual([[metadata, { versions }]]);
  });

  test('does not wait for a watch whose selector excludes the change', async ({ expect }) => {
    await using it = await setUp();
    const replica = await it.control({
      when: () => false,
      cacheWaitMs: 600_000,
      sources: [watches(ConfigMap, sameName), watches(ConfigMap, sameName, selected)],
      reconcile: () => undefined,
    });
    await replica.ready();
    await admin.create(chore(it.namespace, 'a'));
    await expect.poll(() => replica.metric('coppice_cache_objects', 'chores')).toBe(1);
    await admin.create(configMap(it.namespace, 'a'));
    await expect.poll(() => successes(replica)).toBe(1);
  });
});

describe.concurrent('an index', () => {
  test.for(['a source', 'a task', 'the first run'])(
    'that %s opens is never seen empty while its list is slow, and delays no other namespace',
    async (opener, { expect }) => {
      await using it = await setUp({ count: 2 });
      const [slow, quick] = it.namespaces;
      const listed = Promise.withResolvers();
      const beforeList = ({ pathname }) =>
        pathname.endsWith(`${slow}/configmaps`) && listed.promise;
      const proxy = it.use(await startSlowProxy({ beforeList }));
      for (const namespace of it.namespaces) await admin.create(input(namespace, 'there'));
      await admin.create(chore(slow, 'a'));
      const seen = [];
      let index;
      const open = ({ cache }) => (index ??= byNamespace(cache.watch(ConfigMap, selected)));
      const replica = await it.start((operator) => {
        if (opener === 'a task') operator.task((runtime) => void open(runtime));
        operator.controller(Chore, {
          when,
          concurrency: 1,
          sources: opener === 'a source' ? [open] : [],
          reconcile({ metadata: { namespace } }, context) {
            seen.push([namespace, open(context).get(namespace).length]);
          },
        });
      }, proxy);
      await expect.poll(() => replica.logs.some(({ key }) => key === `${slow}/a`)).toBe(true);
      await admin.create(chore(quick, 'a'));
      await expect.poll(() => seen.length).toBeGreaterThan(0);
      expect(seen).toEqual([[quick, 1]]);
      listed.resolve();
      await expect.poll(() => seen.at(-1)).toEqual([slow, 1]);
    },
  );

  test.for(['a source', 'a task'])(
    'of a shared namespace, which %s opens, is never seen empty from another namespace',
    async (opener, { expect }) => {
      await using it = await setUp({ count: 2 });
      const [shared, own] = it.namespaces;
      const listed = Promise.withResolvers();
      const beforeList = ({ pathname }) => pathname.endsWith('/configmaps') && listed.promise;
      const proxy = it.use(await startSlowProxy({ beforeList }));
      await admin.create(input(shared, 'there'));
      await admin.create(chore(own, 'a'));
      const seen = [];
      let index;
      const open = ({ cache }) =>
        (index = byNamespace(cache.watch(ConfigMap, { ...selected, namespaces: [shared] })));
      const replica = await it.start((operator) => {
        if (opener === 'a task') operator.task((runtime) => void open(runtime));
        operator.controller(Chore, {
          when,
          sources: opener === 'a source' ? [open] : [],
          reconcile: () => void seen.push(index.get(shared).length),
        });
      }, proxy);
      const ended = async () =>
        (await replica.metric('reconcile_total')) + (await replica.metric('skipped_total'));
      await expect.poll(ended).toBeGreaterThan(0);
      listed.resolve();
      await expect.poll(() => seen.length).toBeGreaterThan(0);
      expect(seen).not.toContain(0);
      if (opener === 'a source') expect(await replica.metric('reconcile_errors_total')).toBe(0);
    },
  );

  test.for([Secret, Namespace])(
    'of a $kind that is forbidden everywhere fails the run of a key with no namespace',
    async (kind, { expect }) => {
      await using it = await setUp();
      const outcomes = [];
      let index;
      await it.start((operator) =>
        operator.keyedController({
          name: 'all',
          keys: () => [{ name: 'all' }],
          sources: [({ cache }) => (index = cache.watch(kind).index(() => ['any']))],
          isRoutineError: (error) => outcomes.push(error.reason) > 0,
          reconcile: () => void outcomes.push(index.get('any')),
        }),
      );
      await expect.poll(() => outcomes.length).toBeGreaterThan(0);
      expect(outcomes[0]).toBe('forbidden');
    },
  );

  test('of a forbidden kind fails the run that reads it, and no other', async ({ expect }) => {
    await using it = await setUp();
    await admin.create(chore(it.namespace, 'reads'));
    await admin.create(chore(it.namespace, 'other'));
    const seen = [];
    let index;
    const replica = await it.control({
      when,
      sources: [({ cache }) => (index = byNamespace(cache.watch(Secret)))],
      reconcile: ({ metadata: { name, namespace } }) =>
        void seen.push(name === 'reads' ? index.get(namespace) : name),
    });
    await expect
      .poll(() => replica.logs.find(({ level }) => level === 'error')?.err.message)
      .toContain(`in "${it.namespace}": 403 Forbidden`);
    await expect.poll(() => seen).toEqual(['other']);
  });
});

test('a key runs again when a source is listed after a failure, which hides deletions', async ({
  expect,
}) => {
  await using it = await setUp();
  const { namespace } = it;
  const secret = await admin.create({ ...Secret, metadata: { namespace, name: 'a' } });
  const allow = (verbs) => it.allow(namespace, { resources: ['secrets'], verbs });
  await allow(['get']);
  await admin.create(chore(namespace, 'a'));
  const seen = [];
  await it.control({
    when,
    sources: [watches(Secret, sameName)],
    reconcile: async (_, { client }) =>
      void seen.push(Boolean(await client.with({}).find(Secret, secret.metadata))),
  });
  await expect.poll(() => seen.at(-1)).toBe(true);
  await admin.delete(secret);
  await allow(['list', 'watch']);
  await expect.poll(() => seen.at(-1)).toBe(false);
});
