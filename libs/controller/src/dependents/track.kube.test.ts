import { ClusterRole, ClusterRoleBinding, ConfigMap, Namespace } from 'coppice/kube';
import { watches } from 'coppice/sources';
import { describe, test } from 'vitest';
import { admin, Chore, chore, configMap, read } from '../operator.fixture.ts';
import { startWorld } from './dependents.fixture.ts';

const noteOf = async ({ owner }) => (await read(owner)).status?.note;

describe.concurrent('a tracked object', () => {
  test.for([[[]], [[ConfigMap]]])(
    'reconciles its reader when it comes, changes and goes, on whichever replica (owns: %j)',
    async ([owns], { expect }) => {
      await using world = await startWorld(
        async (_, { track, setStatus }) => {
          const settings = await track(ConfigMap, { name: 'settings' }, { optional: true });
          setStatus({ note: settings?.data.note ?? 'absent' });
        },
        { redis: true, controller: { owns } },
      );
      await expect.poll(() => noteOf(world)).toBe('absent');
      const settings = await admin.create(configMap(world.namespace, 'settings', { note: 'one' }));
      await expect.poll(() => noteOf(world)).toBe('one');

      await (await world.launch()).ready();
      await world.replica.stop();
      for (const note of ['two', 'three']) {
        await admin.patch(settings, { data: { note } });
        await expect.poll(() => noteOf(world)).toBe(note);
      }
      await admin.delete(settings);
      await expect.poll(() => noteOf(world)).toBe('absent');
    },
  );

  test('can be cluster-scoped, and is waited for', async ({ expect }) => {
    await using world = await startWorld(
      async ({ metadata }, { track, setStatus }) => {
        const found = await track(Namespace, { name: `${metadata.namespace}-later` });
        setStatus({ note: found.metadata.labels.note });
      },
      {
        async prepare({ namespace: name, account }) {
          const rules = [{ apiGroups: [''], resources: ['namespaces'], verbs: ['list', 'watch'] }];
          await admin.create({ ...ClusterRole, metadata: { name }, rules });
          await admin.create({
            ...ClusterRoleBinding,
            metadata: { name },
            roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name },
            subjects: [{ kind: 'User', name: account.username }],
          });
        },
      },
    );
    const name = `${world.namespace}-later`;
    await expect.poll(world.condition).toMatchObject({
      status: 'False',
      reason: 'WaitingForNamespace',
      message: `Namespace "${name}" does not exist`,
    });
    const later = await admin.create({ ...Namespace, metadata: { name, labels: { note: 'a' } } });
    await expect.poll(world.condition).toMatchObject({ status: 'True' });
    await admin.patch(later, { metadata: { labels: { note: 'b' } } });
    await expect.poll(() => noteOf(world)).toBe('b');
  });

  test('is refused outside the scope, and past the limit', async ({ expect }) => {
    const errors = new Set();
    await using world = await startWorld(async (_, { track }) => {
      const tryToTrack = (name) =>
        track(ConfigMap, name, { optional: true }).catch(({ message }) => errors.add(message));
      await tryToTrack({ namespace: 'default', name: 'kube-root-ca.crt' });
      for (let n = 0; n < 256; n++) await tryToTrack({ name: `map-${n}` });
    });
    await expect
      .poll(() => [...errors])
      .toEqual([
        expect.stringMatching(/"default".*scope/),
        expect.stringMatching(/map-255: an object can track or retain at most 256/),
      ]);
    expect(await world.names()).toEqual([]);
  });

  test('keeps a finalizer in place while it is waited for', async ({ expect }) => {
    const finalizer = {
      name: 'test.coppice.dev/wait',
      finalize: (_, { track }) => track(ConfigMap, { name: 'consent' }),
    };
    await using world = await startWorld(() => undefined, { controller: { finalizer } });
    await expect.poll(() => world.runs).not.toEqual([]);
    await admin.delete(world.owner);
    await expect.poll(world.condition).toMatchObject({ reason: 'WaitingForConfigMap' });
    await admin.create(configMap(world.namespace, 'consent'));
    await expect.poll(() => read(world.owner)).toBeUndefined();
  });

  test('is found by a mapper only in the namespace that it names', async ({ expect }) => {
    const found = new Set();
    const finder = watches(ConfigMap, ({ metadata: { namespace } }, cache) => {
      for (const name of [{ namespace, name: 'owner' }, { name: 'owner' }]) {
        try {
          found.add(cache.find(Chore, name)?.metadata.name);
        } catch (error) {
          found.add(error.message);
        }
      }
      return [];
    });
    await using world = await startWorld(() => undefined, { controller: { sources: [finder] } });
    await admin.create(configMap(world.namespace, 'm'));
    await expect
      .poll(() => [...found])
      .toEqual(expect.arrayContaining(['owner', expect.stringMatching(/needs a namespace/)]));
  });

  test('can also be found by a mapper that reads the cache', async ({ expect }) => {
    const readers = watches(ConfigMap, ({ metadata: { namespace }, data }, cache) =>
      cache
        .list(Chore, { namespace })
        .filter(({ spec }) => String(spec.n) === data?.n)
        .map(({ metadata }) => metadata),
    );
    await using world = await startWorld(
      async ({ metadata: { namespace } }, { client, setStatus }) =>
        setStatus({ note: (await client.find(ConfigMap, { namespace, name: 'm' }))?.data.n ?? '' }),
      { controller: { sources: [readers] } },
    );
    const owner = await admin.create(chore(world.namespace, 'seven', 7));
    await expect.poll(() => noteOf({ owner })).toBe('');
    await admin.create(configMap(world.namespace, 'm', { n: '7' }));
    await expect.poll(() => noteOf({ owner })).toBe('7');
  });
});
