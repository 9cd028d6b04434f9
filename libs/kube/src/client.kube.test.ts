import { sharedControlPlane } from 'coppice/testing';
import { describe, test } from 'vitest';
import { z } from 'zod';
import {
  AlreadyExistsError,
  ConfigMap,
  ConflictError,
  crdOf,
  defineKind,
  ForbiddenError,
  InvalidError,
  KubeClient,
  LimitRange,
  Namespace,
  NetworkPolicy,
  NotFoundError,
  UnknownKindError,
} from './index.ts';

const plane = await sharedControlPlane();
const { client } = plane;
const namespace = await plane.createNamespace('client');
const map = (name, rest = {}) => ({ ...ConfigMap, metadata: { namespace, name }, ...rest });

describe.concurrent('the client', () => {
  test('keeps the fields that a generated serialiser drops', async ({ expect }) => {
    const spec = {
      podSelector: {},
      policyTypes: ['Ingress'],
      ingress: [{ from: [{ podSelector: {} }] }],
    };
    await client.create({ ...NetworkPolicy, metadata: { namespace, name: 'p' }, spec });
    expect((await client.get(NetworkPolicy, { namespace, name: 'p' })).spec).toEqual(spec);
    const limits = [{ type: 'Container', default: { cpu: '1' } }];
    await client.create({ ...LimitRange, metadata: { namespace, name: 'l' }, spec: { limits } });
    expect((await client.list(LimitRange, { namespace })).items).toMatchObject([
      { ...LimitRange, spec: { limits } },
    ]);
  });

  test('reaches names with capitals and colons', async ({ expect }) => {
    const role = {
      apiVersion: 'rbac.authorization.k8s.io/v1',
      kind: 'Role',
      metadata: { namespace, name: 'Team:A b?' },
    };
    await client.create(role);
    expect((await client.get(role, role.metadata)).metadata.name).toBe('Team:A b?');
  });

  test('gives each refusal its type', async ({ expect }) => {
    const created = await client.create(map('typed'));
    await expect(client.create(map('typed'))).rejects.toThrow(AlreadyExistsError);
    await client.update({ ...created, data: { a: '1' } });
    await expect(client.update({ ...created, data: { a: '2' } })).rejects.toThrow(ConflictError);
    await expect(client.create(map('Not_Valid'))).rejects.toThrow(InvalidError);
    await expect(client.get(ConfigMap, { namespace, name: 'absent' })).rejects.toThrow(
      NotFoundError,
    );
    await expect(
      client.find({ apiVersion: 'no.such/v1', kind: 'X' }, { name: 'x' }),
    ).rejects.toThrow(UnknownKindError);
  });

  test('a forbidden read names the kind, the namespace and the 403, and is never "not found"', async ({
    expect,
  }) => {
    await using nobody = await KubeClient.connect(await plane.serviceAccount(namespace, 'nobody'));
    const error = await nobody.find(ConfigMap, { namespace, name: 'absent' }).catch((it) => it);
    expect(error).toBeInstanceOf(ForbiddenError);
    expect(error.message).toContain(
      `cannot get configmaps "absent" in "${namespace}": 403 Forbidden`,
    );
  });

  test.for([
    [{ namespace, name: '' }, 'it needs a name'],
    [{ namespace, name: '..' }, 'a name is not'],
    [{ namespace, name: '../secrets/x' }, 'a name is not'],
    [{ name: 'x' }, 'it needs a namespace'],
    [{ namespace: '', name: 'x' }, 'not a namespace name'],
  ])(
    'refuses to delete %j, which would lead elsewhere',
    async ([metadata, message], { expect }) => {
      await expect(client.delete({ ...ConfigMap, metadata })).rejects.toThrow(message);
    },
  );

  test('never takes an empty namespace for the whole cluster', async ({ expect }) => {
    await expect(client.list(ConfigMap, { namespace: '' })).rejects.toThrow('not a namespace name');
  });

  test('does not delete an object that has taken the name', async ({ expect }) => {
    const first = await client.create(map('reused'));
    await client.delete(first);
    const second = await client.create(map('reused'));
    await expect(client.delete(first)).rejects.toThrow(ConflictError);
    await client.patch(second, { data: { a: '1' } });
    await expect(client.delete(second, { ifUnchanged: true })).rejects.toThrow(ConflictError);
    await client.delete(second, { dryRun: true });
    expect(await client.find(ConfigMap, second.metadata)).toBeDefined();
  });

  test("applies in the owner's namespace, and drops what is no longer applied", async ({
    expect,
  }) => {
    const owner = await client.create(map('owner'));
    const child = { ...ConfigMap, metadata: { name: 'child' } };
    await client.apply({ ...child, data: { a: '1', b: '2' } }, { owner, createOnly: true });
    await expect(client.apply(child, { owner, createOnly: true })).rejects.toThrow(ConflictError);
    const applied = await client.apply({ ...child, data: { a: '1' } }, { owner });
    expect(applied.data).toEqual({ a: '1' });
    expect(applied.metadata).toMatchObject({
      namespace,
      ownerReferences: [{ uid: owner.metadata.uid, controller: true }],
    });
    const elsewhere = { ...ConfigMap, metadata: { name: 'child', namespace: 'default' } };
    await expect(client.apply(elsewhere, { owner })).rejects.toThrow('it is in another namespace');
    await expect(
      client.apply({ ...Namespace, metadata: { name: 'x' } }, { owner }),
    ).rejects.toThrow('cluster-scoped');
  });

  test('lists by pages, then watches from there', async ({ expect }) => {
    const own = await plane.createNamespace('pages');
    const make = (name) =>
      client.create({
        ...ConfigMap,
        metadata: { namespace: own, name, labels: { a: 'b' } },
        data: { k: 'é'.repeat(100_000) },
      });
    await Promise.all(['a', 'b', 'c'].map(make));
    const select = { namespace: own, labelSelector: { matchLabels: { a: 'b' } } };
    const { items, resourceVersion } = await client.list(ConfigMap, {
      ...select,
      pageSize: 2,
      metadataOnly: true,
    });
    expect(items).toEqual(
      ['a', 'b', 'c'].map((name) => ({
        ...ConfigMap,
        metadata: expect.objectContaining({ name }),
      })),
    );
    expect((await client.list(ConfigMap, { ...select, pageSize: 1, limit: 2 })).items).toHaveLength(
      2,
    );
    const made = await make('d');
    const events = client.watch(ConfigMap, { ...select, resourceVersion })[Symbol.asyncIterator]();
    expect((await events.next()).value).toEqual({ type: 'ADDED', object: made });
    await events.return();
  });

  test("an aborted watch rejects with the signal's reason", async ({ expect }) => {
    const { resourceVersion } = await client.list('secrets', { namespace });
    const abort = new AbortController();
    const onOpen = () => abort.abort(new Error('enough'));
    const events = client.watch('secrets', {
      namespace,
      resourceVersion,
      signal: abort.signal,
      onOpen,
    });
    await expect(Array.fromAsync(events)).rejects.toThrow('enough');
  });

  test('discovers a kind that comes later, by every spelling, writes its status, and sees it go', async ({
    expect,
  }) => {
    const group = `${namespace}.test`;
    const Thing = defineKind({
      group,
      version: 'v1',
      kind: 'Thing',
      plural: 'latethings',
      spec: z.object({}),
      status: z.object({ n: z.int() }),
    });
    await expect(client.discovery.resolve(Thing)).rejects.toThrow('is its CRD installed?');
    const crd = await client.create(crdOf(Thing));
    for (const ref of [
      Thing,
      'latethings',
      `latethings.${group}`,
      `latethings.v1.${group}`,
      { group, resource: 'latethings' },
    ]) {
      await expect
        .poll(() => client.discovery.resolve(ref))
        .toMatchObject({ kind: 'Thing', namespaced: true, hasStatus: true });
    }
    const head = {
      apiVersion: Thing.apiVersion,
      kind: 'Thing',
      metadata: { namespace, name: 't' },
    };
    const thing = await client.create({ ...head, spec: {} });
    expect((await client.updateStatus({ ...thing, status: { n: 1 } })).status).toEqual({ n: 1 });
    expect((await client.applyStatus({ ...head, status: { n: 2 } })).status).toEqual({ n: 2 });
    await client.delete(crd);
    await expect
      .poll(() => client.find(Thing, head.metadata).catch((it) => it))
      .toBeInstanceOf(UnknownKindError);
  });

  test("a view's hooks can stop a write, and are told the version of each", async ({ expect }) => {
    const writes = [];
    const view = client.with({ afterWrite: (write) => writes.push(write.resourceVersion) });
    const made = await view.create(map('hooked'));
    await view.delete(made);
    expect(writes).toEqual([made.metadata.resourceVersion, undefined]);
    const fenced = view.with({
      beforeWrite: () => AbortSignal.abort(new Error('too late')).throwIfAborted(),
    });
    await expect(fenced.create(map('late'))).rejects.toThrow('too late');
    expect(await fenced.find(ConfigMap, { namespace, name: 'late' })).toBeUndefined();
  });
});

test('listEach goes through every page, waits for its visitor, and stops at its error', async ({
  expect,
}) => {
  const names = ['each-1', 'each-2', 'each-3'];
  for (const name of names)
    await client.create(map(name, { metadata: { namespace, name, labels: { each: '' } } }));
  const select = { namespace, labelSelector: 'each', pageSize: 2 };
  const seen = [];
  const { resourceVersion } = await client.listEach(ConfigMap, select, async (item) => {
    seen.push((await client.get(item, item.metadata)).metadata.name);
  });
  expect([seen, resourceVersion]).toEqual([names, expect.stringMatching(/^\d+$/)]);
  const failure = new Error('enough');
  await expect(client.listEach(ConfigMap, select, () => Promise.reject(failure))).rejects.toBe(
    failure,
  );
});
