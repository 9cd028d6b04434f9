import { ConfigMap } from 'coppice/kube';
import { generationChanged, labelsChanged } from 'coppice/sources';
import { describe, test } from 'vitest';
import {
  admin,
  chore,
  Chore,
  configMap,
  eventsIn,
  plane,
  read,
  setUp,
} from '../operator.fixture.ts';
import { startSlowProxy } from '../slow-proxy.fixture.ts';

const when = generationChanged;
const children = Array.from({ length: 10 }, (_, n) => `child-${n}`);
const held = (object, finalizer = 'example.com/other') => ({
  ...object,
  metadata: { ...object.metadata, finalizers: [finalizer] },
});
const release = (object) => admin.patch(object, { metadata: { finalizers: null } });
const failures = (replica) =>
  replica.logs.flatMap(({ msg, err }) => (msg === 'the reconcile failed' ? err.message : []));

/** A controller as the guide has it: no guard, and no thought of deletion. */
const maker = (names, options) => ({
  when,
  owns: [ConfigMap],
  async reconcile(owner, { client }) {
    for (const name of names)
      await client.apply(configMap(undefined, name, { by: 'operator' }), { owner, ...options });
  },
});

async function made(namespace) {
  const { items } = await admin.list(ConfigMap, { namespace });
  return items.filter(({ metadata }) => children.includes(metadata.name));
}

describe.concurrent('an apply with an owner', () => {
  test.for([{ owns: [ConfigMap] }, { owns: [] }])(
    "leaves a tenant's object alone, names it, and makes its own once the name is free (%#)",
    async (watching, { expect }) => {
      await using it = await setUp();
      const theirs = await admin.create(configMap(it.namespace, 'shop-config', { by: 'tenant' }));
      const replica = await it.control({ ...maker(['shop-config']), ...watching });
      await admin.create(chore(it.namespace, 'a'));
      await expect
        .poll(() => failures(replica)[0] ?? read(theirs))
        .toMatch(`ConfigMap "${it.namespace}/shop-config" for Chore "${it.namespace}/a": 409`);
      expect(await read(theirs)).toEqual(theirs);
      await admin.delete(theirs);
      await expect.poll(() => read(theirs)).toMatchObject({ data: { by: 'operator' } });
    },
  );

  test("does not overwrite a tenant's object that its cache has yet to see", async ({ expect }) => {
    await using it = await setUp();
    const proxy = it.use(await startSlowProxy());
    const replica = await it.control(maker(['shop-config']), proxy);
    await replica.ready();
    proxy.lag(/configmaps/);
    const theirs = await admin.create(configMap(it.namespace, 'shop-config', { by: 'tenant' }));
    await admin.create(chore(it.namespace, 'a'));
    await expect.poll(() => failures(replica)[0]).toMatch('already exists and has no owner');
    expect(await read(theirs)).toEqual(theirs);
  });

  test("adopts when asked to, but never takes another owner's object", async ({ expect }) => {
    await using it = await setUp();
    const object = await admin.create(configMap(it.namespace, 'shared'));
    const replica = await it.control(maker(['shared'], { adopt: true }));
    await admin.create(chore(it.namespace, 'first'));
    const owners = async () => (await read(object)).metadata.ownerReferences?.map((it) => it.name);
    await expect.poll(owners).toEqual(['first']);
    await admin.create(chore(it.namespace, 'second'));
    await expect.poll(() => failures(replica).at(-1)).toMatch('it belongs to Chore "first"');
    expect(await owners()).toEqual(['first']);
  });
});

describe.concurrent('a dependent that has lost its owner', () => {
  /** Has an owner make `child-0` and leave it behind, and gives what a backup would keep of it. */
  async function orphan(it, expect, options) {
    const replica = await it.control({
      ...maker([]),
      reconcile: (owner, context) =>
        maker(['child-0'], options)
          .reconcile(owner, context)
          .catch((error) =>
            options?.createOnly && error.code === 409 ? undefined : Promise.reject(error),
          ),
    });
    const owner = await admin.create(chore(it.namespace, 'a'));
    await expect.poll(() => made(it.namespace)).toHaveLength(1);
    await admin.delete(owner, { propagationPolicy: 'Orphan' });
    await expect.poll(() => read(owner)).toBeUndefined();
    const [left] = await made(it.namespace);
    const { name, namespace, annotations } = left.metadata;
    const exported = {
      ...left,
      metadata: { name, namespace, annotations },
      data: { by: 'backup' },
    };
    return { replica, left, exported };
  }
  const restore = (object) => admin.create(object, { fieldManager: 'velero' });

  test.for([
    { how: 'plainly', by: 'operator' },
    { how: 'with its old managed fields', by: 'operator', time: '2020-01-01T00:00:00Z' },
    { how: 'for a createOnly apply', by: 'backup', options: { createOnly: true } },
  ])('is taken back when both are restored $how', async ({ by, time, options }, { expect }) => {
    await using it = await setUp();
    const { left, exported } = await orphan(it, expect, options);
    await admin.delete(left);
    const restored = await restore(exported);
    const managedFields = left.metadata.managedFields.map((entry) => ({ ...entry, time }));
    if (time) await admin.patch(restored, { metadata: { managedFields } });
    const { uid } = (await restore(chore(it.namespace, 'a'))).metadata;
    await expect
      .poll(() => read(restored))
      .toMatchObject({
        data: { by },
        metadata: { uid: restored.metadata.uid, ownerReferences: [{ uid, controller: true }] },
      });
  });

  test("stays its tenant's if it was orphaned on purpose", async ({ expect }) => {
    await using it = await setUp();
    const { replica, left } = await orphan(it, expect);
    const before = failures(replica).length;
    await admin.create(chore(it.namespace, 'a'));
    await expect.poll(() => failures(replica).slice(before).join()).toMatch('has no owner');
    expect(await read(left)).toEqual(left);
  });

  test('is not taken by another owner once it is restored', async ({ expect }) => {
    await using it = await setUp();
    const { replica, left, exported } = await orphan(it, expect);
    await admin.delete(left);
    const restored = await restore(exported);
    await admin.create(chore(it.namespace, 'b'));
    await expect.poll(() => failures(replica).at(-1)).toMatch(/\/b": 409.*has no owner/);
    expect(await read(restored)).toEqual(restored);
  });
});

describe.concurrent('a deletion', () => {
  test.for([
    { owner: 'is seen at once', lags: false },
    { owner: 'is seen late', lags: true },
    { owner: 'is seen late by a controller that adopts', lags: true, options: { adopt: true } },
  ])('that orphans keeps every dependent, when it $owner', async (row, { expect }) => {
    await using it = await setUp();
    const proxy = it.use(await startSlowProxy());
    const replica = await it.control(maker(children, row.options), proxy);
    const owner = await admin.create(held(chore(it.namespace, 'a')));
    await expect.poll(() => made(it.namespace)).toHaveLength(10);
    if (row.lags) proxy.lag(/chores/);
    await admin.delete(owner, { propagationPolicy: 'Orphan' });
    await expect.poll(async () => (await read(owner)).metadata.finalizers).toHaveLength(1);
    const owners = async () =>
      (await made(it.namespace)).map(({ metadata }) => metadata.ownerReferences);
    const refusals = async () =>
      row.lags ? failures(replica).length : replica.metric('skipped_total', 'deleting');
    await expect
      .poll(async () => (await refusals()) > 0 || (await owners()).some(Boolean))
      .toBe(true);
    await release(owner);
    await replica.stop();
    expect(await owners()).toEqual(children.map(() => undefined));
  });

  test('in the foreground waits for the dependents, and none is made again', async ({ expect }) => {
    await using it = await setUp();
    const proxy = it.use(await startSlowProxy());
    const replica = await it.control(maker(children), proxy);
    const owner = await admin.create(chore(it.namespace, 'a'));
    await expect.poll(() => made(it.namespace)).toHaveLength(10);
    const last = (await made(it.namespace)).at(-1);
    await admin.patch(last, { metadata: { finalizers: ['example.com/other'] } });
    proxy.lag(/chores/);
    await admin.delete(owner, { propagationPolicy: 'Foreground' });
    await expect.poll(() => failures(replica).at(-1)).toMatch('the owner has been deleted');
    await expect.poll(() => made(it.namespace)).toHaveLength(1);
    expect((await read(owner)).metadata.finalizers).toEqual(['foregroundDeletion']);
    await release(last);
    await expect.poll(() => read(owner)).toBeUndefined();
    expect(await made(it.namespace)).toEqual([]);
  });

  test('that orphans lets a finalizer change a dependent, which stays an orphan', async ({
    expect,
  }) => {
    await using it = await setUp();
    const child = configMap(it.namespace, 'child-0');
    const orphaned = Promise.withResolvers();
    async function finalize(owner, { client }) {
      await orphaned.promise;
      await client.apply({ ...child, data: { by: 'finalizer' } }, { owner });
    }
    await it.control({ ...maker(['child-0']), finalizer: { name: 'example.com/own', finalize } });
    const owner = await admin.create(chore(it.namespace, 'a'));
    await expect.poll(() => read(child)).toBeDefined();
    await admin.delete(owner, { propagationPolicy: 'Orphan' });
    await expect.poll(async () => (await read(child)).metadata.ownerReferences).toBeUndefined();
    orphaned.resolve();
    await expect.poll(() => read(owner)).toBeUndefined();
    const { data, metadata } = await read(child);
    expect([data, metadata.ownerReferences]).toEqual([{ by: 'finalizer' }, undefined]);
  });

  test('reaches a reconcile that has written a finalizer by hand', async ({ expect }) => {
    await using it = await setUp();
    await it.control({
      when,
      async reconcile(object, { client }) {
        const finalizers = object.metadata.deletionTimestamp ? [] : ['example.com/by-hand'];
        await client.patch(object, { metadata: { finalizers } });
      },
    });
    const object = await admin.create(chore(it.namespace, 'a'));
    await expect.poll(async () => (await read(object)).metadata.finalizers).toHaveLength(1);
    await admin.delete(object);
    await expect.poll(() => read(object)).toBeUndefined();
  });
});

describe.concurrent('an object that fails its schema and is deleted', () => {
  const name = 'example.com/own';
  async function deleteInvalid(it, finalizer, expect) {
    await it.control({ when: labelsChanged, finalizer: { name, ...finalizer }, reconcile() {} });
    const object = await admin.create(held(chore(it.namespace, 'a', 13), name));
    await expect.poll(async () => (await read(object)).status?.conditions).toHaveLength(1);
    await admin.delete(object);
    return object;
  }
  const advice = async (object) => (await read(object)).status.conditions[0].message;

  test('says how to free it, with a command that works', async ({ expect }) => {
    await using it = await setUp();
    const object = await deleteInvalid(it, { finalize() {} }, expect);
    await expect
      .poll(() => advice(object))
      .toMatch(/is unlucky.*correct it, or skip the clean-up/s);
    await expect
      .poll(async () => (await eventsIn(it.namespace)).map(({ message }) => message))
      .toContain(await advice(object));
    const [, words, patch] = /kubectl (patch .*) '(.*)'$/.exec(await advice(object));
    expect(words).toContain(`chores.${Chore.group} a`);
    await plane.kubectl([...words.split(' '), patch]);
    expect(await read(object)).toBeUndefined();
  });

  test('says so too for a finalizer that was written by hand', async ({ expect }) => {
    await using it = await setUp();
    const finalizers = ['example.com/by-hand'];
    await it.control({
      when,
      reconcile: async (object, { client }) =>
        void (await client.patch(object, { metadata: { finalizers } })),
    });
    const object = await admin.create(chore(it.namespace, 'a'));
    await expect.poll(async () => (await read(object)).metadata.finalizers).toEqual(finalizers);
    await admin.patch(object, { spec: { n: 13 } });
    await admin.delete(object);
    await expect.poll(() => advice(object)).toMatch(/kubectl patch.*example.com\/by-hand/);
  });

  test('keeps its command right as other finalizers go', async ({ expect }) => {
    await using it = await setUp();
    await it.control({ when, finalizer: { name, finalize() {} }, reconcile() {} });
    const invalid = chore(it.namespace, 'a', 13);
    const metadata = { ...invalid.metadata, finalizers: ['example.com/other', name] };
    const object = await admin.create({ ...invalid, metadata });
    await admin.delete(object);
    await expect.poll(() => advice(object)).toMatch('/metadata/finalizers/1');
    await admin.patch(object, { metadata: { finalizers: [name] } });
    await expect.poll(() => advice(object)).toMatch('/metadata/finalizers/0');
  });

  test('is finalized once it is corrected, whatever the predicate', async ({ expect }) => {
    await using it = await setUp();
    const finalized = [];
    const finalize = ({ spec }) => void finalized.push(spec.n);
    const object = await deleteInvalid(it, { finalize }, expect);
    await expect.poll(() => advice(object)).toMatch('correct it');
    await admin.patch(object, { spec: { n: 1 } });
    await expect.poll(() => read(object)).toBeUndefined();
    expect(finalized).toEqual([1]);
  });

  test("is given to the author's finalizeInvalid", async ({ expect }) => {
    await using it = await setUp();
    const finalized = [];
    const finalizeInvalid = ({ spec }) => void finalized.push(spec.n);
    const object = await deleteInvalid(it, { finalize() {}, finalizeInvalid }, expect);
    await expect.poll(() => read(object)).toBeUndefined();
    expect(finalized).toEqual([13]);
  });
});
