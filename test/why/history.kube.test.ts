import { ConfigMap, parseJson } from 'coppice/kube';
import { connectRedis } from 'coppice/redis';
import { channel, generationChanged } from 'coppice/sources';
import { until } from 'coppice/testing';
import { describe, test } from 'vitest';
import { parse } from 'yaml';
import { describeReport, why } from '../../apps/cli/src/why/index.ts';
import { Bundle } from '../../apps/example-operator/src/bundle.ts';
import { reconcile } from '../../apps/example-operator/src/reconcile.ts';
import {
  admin,
  Chore,
  chore,
  configMap,
  plane,
  read,
} from '../../libs/controller/src/operator.fixture.ts';
import { chores, setUpOnCall } from './why.fixture.ts';

const deploy = `${import.meta.dirname}/../../apps/example-operator/deploy`;
const causesIn = ({ runs }) => runs.flatMap(({ causes }) => causes);

describe.concurrent('coppice why', () => {
  test("names a Bundle's deleted ConfigMap, and the write that restored it", async ({ expect }) => {
    await using it = await setUpOnCall();
    const { namespace } = it;
    for (const file of ['crd', 'roles'])
      await plane.kubectl(['apply', '--server-side', '-f', `${deploy}/${file}.yaml`]);
    const grant = `create rolebinding bundles --clusterrole bundles --user ${it.account.username}`;
    await plane.kubectl([...grant.split(' '), '-n', namespace]);
    await until('the CRD', () => admin.list(Bundle));
    const objects = ['kept', 'settings'].map((name) => configMap(undefined, name, { a: 'secret' }));
    const { apiVersion, kind } = Bundle;
    await admin.create({
      apiVersion,
      kind,
      metadata: { namespace, name: 'web' },
      spec: { objects },
    });
    await it.start((operator) =>
      operator.controller(Bundle, { when: generationChanged, reconcile }),
    );
    const report = async () => (await why('bundles/web', undefined, it.flags)).controllers[0];
    await expect.poll(report).toMatchObject({ reason: 'reconciled' });

    const settings = { kind: 'ConfigMap', namespace, name: 'settings' };
    await admin.delete(configMap(namespace, 'settings'));
    const isRepair = ({ causes }) => causes.some(({ verb }) => verb === 'delete');
    const repair = await until('the repair', async () => (await report()).runs.find(isRepair));
    expect(repair.causes).toContainEqual(expect.objectContaining({ verb: 'delete', ...settings }));
    // The other ConfigMap was applied too, which changed nothing.
    expect(repair.writes.filter(({ kind }) => kind === 'ConfigMap')).toMatchObject([settings]);

    const [text, json] = await Promise.all([
      it.coppice('why', 'bundles/web'),
      it.coppice('why', 'Bundle', 'web', '-o', 'json'),
    ]);
    expect(text).toContain(`Queued by  delete ConfigMap ${namespace}/settings`);
    expect(text).toContain(`Wrote      apply ConfigMap ${namespace}/settings`);
    expect(parseJson(json)).toMatchObject({ object: { kind, name: 'web', exists: true } });
    expect(json).not.toContain('secret');
    expect(parse(await it.coppice('reconcile', 'bundle/web', '-o', 'yaml'))).toMatchObject({
      controllers: [{ queue: `${namespace}.bundle`, queued: true }],
    });
  });

  test('takes resources as kubectl does, and refuses what names no object', async ({ expect }) => {
    await using it = await setUpOnCall();
    const objectOf = async (text) => (await why(text, undefined, it.flags)).object;
    for (const [text, kind] of [
      ['cm/x', 'ConfigMap'],
      ['ConfigMap/x', 'ConfigMap'],
      ['deploy/x', 'Deployment'],
      ['deploy.apps/x', 'Deployment'],
      ['deployments.v1.apps/x', 'Deployment'],
      [`chore.${Chore.group}/x`, 'Chore'],
    ])
      expect(await objectOf(text)).toMatchObject({ kind, namespace: it.namespace, exists: false });
    expect(await objectOf('ns/default')).toEqual({
      apiVersion: 'v1',
      kind: 'Namespace',
      name: 'default',
      exists: true,
    });
    for (const text of ['cm', 'cm/', '/x', 'cm/a/b'])
      await expect(objectOf(text)).rejects.toThrow('write RESOURCE/NAME');
    await expect(objectOf('deploy.batch/x')).rejects.toThrow('has no kind "deploy.batch"');
  });

  test('shows each kind of cause, for each controller of the kind', async ({ expect }) => {
    await using it = await setUpOnCall();
    const { metadata } = await admin.create(chore(it.namespace, 'a'));
    const events = channel();
    let [runs, enqueue] = [0];
    await it.start((operator) =>
      operator
        .controller(Chore, {
          sources: [events.source, (given) => (({ enqueue } = given), new DisposableStack())],
          reconcile() {
            if (++runs === 1) throw new Error('once');
            return runs === 2 ? { requeueAfterMs: 1 } : undefined;
          },
        })
        .controller(Chore, { name: 'second', reconcile: () => undefined }),
    );
    const sees = (cause) =>
      expect
        .poll(async () => causesIn((await it.ask('a')).controllers[0]))
        .toContainEqual(expect.objectContaining(cause));

    for (const type of ['first-list', 'retry', 'timer']) await sees({ type });
    await events.send(metadata);
    await sees({ type: 'channel' });
    enqueue(metadata);
    await sees({ type: 'source' });
    await admin.patch(chore(it.namespace, 'a'), { spec: { n: 1 } });
    await sees({ type: 'event', verb: 'update', kind: 'Chore', name: 'a' });
    const { client: redis } = it.use(connectRedis(it.valkey.url));
    await until('the flush', () => redis.flushall());
    await sees({ type: 'reset', verb: 'data-lost' });
    await expect
      .poll(async () => (await it.ask('a')).controllers.map(({ queue }) => queue))
      .toEqual([it.queue, `${it.namespace}.second`]);
    await expect(why('cm/a', undefined, { ...it.flags, queue: it.queue })).rejects.toThrow(
      'is for the kind Chore',
    );
  });

  test('points out a key that its own writes queue, on whichever replica', async ({ expect }) => {
    await using it = await setUpOnCall();
    const options = {
      reconcile: ({ status }, { setStatus }) =>
        setStatus({ seen: Math.min((status?.seen ?? 0) + 1, 20) }),
    };
    const replicas = [await it.control(options), await it.control(options)];
    await Promise.all(replicas.map(({ ready }) => ready()));
    const object = await admin.create(chore(it.namespace, 'a'));
    await expect.poll(() => read(object)).toMatchObject({ status: { seen: 20 } });

    const { loop } = await it.report('a', (report) => report.loop);
    expect(loop).toEqual({ type: 'own-writes', object: `Chore ${it.namespace}/a` });
    const counts = replicas.map(({ metric }) => metric('reconcile_loops_total', 'own-writes'));
    expect(Math.max(...(await Promise.all(counts)))).toBeGreaterThan(0);
  });

  test("tells answers to a user's edits from a fight over the same object", async ({ expect }) => {
    await using it = await setUpOnCall();
    const object = await admin.create(chore(it.namespace, 'a', 100));
    const labelled = (seen) => ({ metadata: { labels: { seen: `${seen}` } } });
    const replica = await it.control({
      async reconcile({ metadata, spec }, { client }) {
        if (metadata.labels?.seen !== `${spec.n}`)
          await client.patch(chore(it.namespace, 'a'), labelled(spec.n));
      },
    });
    const isAnswered = (n) => expect.poll(() => read(object)).toMatchObject(labelled(n));
    const fights = () => replica.metric('reconcile_loops_total', 'fight');
    for (let n = 101; n <= 108; n++) {
      await admin.patch(chore(it.namespace, 'a'), { spec: { n } });
      await isAnswered(n);
    }
    expect(await fights()).toBe(0);

    await until('the fight', async () => {
      await admin.patch(chore(it.namespace, 'a'), labelled('gitops'));
      await isAnswered(108);
      return (await fights()) > 0;
    });
  });

  test('points out a fight, and names the other writer', async ({ expect }) => {
    await using it = await setUpOnCall();
    const contested = configMap(it.namespace, 'contested', { by: 'operator' });
    await admin.create(chore(it.namespace, 'a'));
    const replica = await it.control({
      owns: [ConfigMap],
      reconcile: async (owner, { client }) => void (await client.apply(contested, { owner })),
    });
    const isRestored = () =>
      expect.poll(() => read(contested)).toMatchObject({ data: contested.data });
    await isRestored();
    expect((await it.report('a', 'reconciled')).loop).toBeUndefined();

    await until('the fight', async () => {
      const patch = { data: { by: 'gitops', mark: 'gitops' } };
      await admin.patch(contested, patch, { fieldManager: 'gitops' });
      await isRestored();
      return (await replica.metric('reconcile_loops_total', 'fight')) > 1;
    });
    const { loop } = await it.report('a', (report) => report.loop);
    expect(loop).toMatchObject({ type: 'fight', object: `ConfigMap ${it.namespace}/contested` });
    expect(loop.writers).toContain('gitops');
    expect(describeReport(await why(chores, 'a', it.flags))).toMatch(/another writer.*gitops/);
  });
});
