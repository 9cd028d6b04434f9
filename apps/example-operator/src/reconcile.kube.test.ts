import { Operator } from 'coppice/controller';
import { ConfigMap, Secret } from 'coppice/kube';
import { generationChanged } from 'coppice/sources';
import { sharedControlPlane, until } from 'coppice/testing';
import { afterAll, describe, test } from 'vitest';
import { Bundle } from './bundle.ts';
import { reconcile } from './reconcile.ts';

const plane = await sharedControlPlane();
const { client } = plane;
const namespace = await plane.createNamespace('bundles');
const kubectl = (line) => plane.kubectl([...line.split(' '), '--namespace', namespace]);

for (const file of ['crd', 'roles'])
  await plane.kubectl([
    'apply',
    '--server-side',
    '-f',
    `${import.meta.dirname}/../deploy/${file}.yaml`,
  ]);
await until('the CRD', () => client.list(Bundle));
const account = await plane.serviceAccount(namespace, 'bundles');
await kubectl('create role leases --resource leases --verb get,create,update');
await kubectl(`create rolebinding leases --role leases --user ${account.username}`);
await kubectl(`create rolebinding bundles --clusterrole bundles --user ${account.username}`);

const env = { KUBECONFIG: account.kubeconfig, METRICS_ADDRESS: 'off', LOG_LEVEL: 'silent' };
const running = await new Operator({ name: 'bundles', scope: [namespace], env })
  .controller(Bundle, { when: generationChanged, reconcile })
  .start();
afterAll(() => running[Symbol.asyncDispose]());

const map = (name, data = { a: '1' }) => ({ ...ConfigMap, metadata: { name }, data });
const read = (name) => client.find(ConfigMap, { namespace, name });
const write = (name, objects) =>
  client.apply({
    apiVersion: Bundle.apiVersion,
    kind: Bundle.kind,
    metadata: { namespace, name },
    spec: { objects },
  });

/** The Ready condition, once it speaks of the Bundle's present spec. */
const outcome = (name) =>
  until(`the Bundle ${name}`, async () => {
    const { metadata, status } = await client.get(Bundle, { namespace, name });
    return status?.conditions?.find((it) => it.observedGeneration === metadata.generation);
  });

describe.concurrent('a Bundle', () => {
  test('repairs an object that was replaced whole, drops removed fields, and prunes', async ({
    expect,
  }) => {
    await write('drift', [map('kept', { a: '1', b: '2' }), map('dropped')]);
    await expect.poll(() => outcome('drift')).toMatchObject({ status: 'True' });
    await client.update({
      ...ConfigMap,
      metadata: { namespace, name: 'dropped' },
      data: { a: 'x' },
    });
    await expect
      .poll(() => read('dropped'))
      .toMatchObject({ data: { a: '1' }, metadata: { ownerReferences: [{ name: 'drift' }] } });
    await write('drift', [map('kept')]);
    await expect.poll(() => read('dropped')).toBeUndefined();
    expect((await read('kept')).data).toEqual({ a: '1' });
  });

  test("neither takes nor deletes a user's object, and applies the rest past one that is forbidden", async ({
    expect,
  }) => {
    const theirs = await client.create({ ...ConfigMap, metadata: { namespace, name: 'theirs' } });
    await write('rude', [map('theirs'), { ...Secret, metadata: { name: 's' } }, map('fine')]);
    const message = expect.stringMatching(
      /theirs: .*it already exists and has no owner.*; Secret s: .*403/,
    );
    await expect.poll(() => outcome('rude')).toMatchObject({ status: 'False', message });
    await expect.poll(() => read('fine')).toBeDefined();
    await write('rude', []);
    await expect.poll(() => outcome('rude')).toMatchObject({ status: 'True' });
    expect([await read('theirs'), await read('fine')]).toEqual([theirs, undefined]);
  });

  test('that is deleted with --cascade=orphan leaves all its objects', async ({ expect }) => {
    // The owner's event and its objects' race, so there are several tries.
    for (const name of ['orphan-a', 'orphan-b', 'orphan-c', 'orphan-d', 'orphan-e']) {
      const names = Array.from({ length: 10 }, (_, n) => `${name}-${n}`);
      const bundle = await write(
        name,
        names.map((it) => map(it)),
      );
      await expect.poll(() => outcome(name)).toMatchObject({ status: 'True' });
      await client.delete(bundle, { propagationPolicy: 'Orphan' });
      await expect.poll(() => client.find(Bundle, bundle.metadata)).toBeUndefined();
      const objects = await Promise.all(names.map(read));
      const orphans = objects.filter((it) => it && !it.metadata.ownerReferences);
      expect(orphans.map(({ metadata }) => metadata.name)).toEqual(names);
    }
  });

  test('takes back its objects when both are restored from a backup', async ({ expect }) => {
    const bundle = await write('saved', [map('saved')]);
    await expect.poll(() => outcome('saved')).toMatchObject({ status: 'True' });
    const { name, annotations } = (await read('saved')).metadata;
    await client.delete(bundle);
    await expect.poll(() => read('saved')).toBeUndefined();
    const restored = await client.create({
      ...map(name),
      metadata: { namespace, name, annotations },
    });
    const { uid } = (await write('saved', [map('saved')])).metadata;
    await expect.poll(() => outcome('saved')).toMatchObject({ status: 'True' });
    expect((await read('saved')).metadata).toMatchObject({
      uid: restored.metadata.uid,
      ownerReferences: [{ uid }],
    });
  });

  test('prunes an object that only its status knows of, and not a successor', async ({
    expect,
  }) => {
    const bundle = await write('unmarked', []);
    await expect.poll(() => outcome('unmarked')).toMatchObject({ status: 'True' });
    const create = (name) => client.create({ ...ConfigMap, metadata: { namespace, name } });
    const [stripped, successor] = [await create('stripped'), await create('successor')];
    const objects = [
      { ...ConfigMap, name: 'stripped', uid: stripped.metadata.uid },
      { ...ConfigMap, name: 'successor', uid: 'of-the-one-before' },
    ];
    await client.patch(bundle, { status: { objects } }, { subresource: 'status' });
    await write('unmarked', [map('next')]);
    await expect.poll(() => outcome('unmarked')).toMatchObject({ status: 'True' });
    expect([await read('stripped'), await read('successor')]).toEqual([undefined, successor]);
  });

  test('does not fight another that lists the same object', async ({ expect }) => {
    const names = ['left', 'right'];
    await Promise.all(names.map((name) => write(name, [map('shared', { by: name })])));
    const statuses = () => Promise.all(names.map(async (name) => (await outcome(name)).status));
    await expect.poll(async () => (await statuses()).toSorted()).toEqual(['False', 'True']);
    const [won, loser] = [await read('shared'), names[(await statuses()).indexOf('False')]];
    await write(loser, []);
    await expect.poll(() => outcome(loser)).toMatchObject({ status: 'True' });
    expect(await read('shared')).toEqual(won);
  });
});
