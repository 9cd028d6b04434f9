import { Denial } from 'coppice/controller';
import { ConfigMap, NetworkPolicy, RoleBinding, Secret } from 'coppice/kube';
import { test } from 'vitest';
import {
  appears,
  create,
  find,
  flush,
  grant,
  grow,
  inheritedFrom,
  outcome,
  patch,
  remove,
  userOf,
  vanishes,
  watcher,
  watcherUser,
} from '../cluster.fixture.ts';
import { mutating, validating } from '../mutator.fixture.ts';
import { messagesOn, touch, writesOf } from './writes.fixture.ts';

const bindings = { group: 'rbac.authorization.k8s.io', resource: 'rolebindings' };
const dataOf = (key: string) => async () => (await find(ConfigMap, key))?.data;

/** Records who made each ConfigMap, in an annotation and in its data, and lets neither change. */
async function recordCreators(namespaces: string) {
  const stack = new AsyncDisposableStack();
  const target = { resource: 'configmaps', namespaces };
  const creatorsOf = (it) => `${it.metadata.annotations?.creator} ${it.data?.creator}`;
  stack.use(
    await mutating({ ...target, operations: ['CREATE'] }, ({ object, userInfo }) => {
      object.metadata.annotations = { ...object.metadata.annotations, creator: userInfo.username };
      if (object.data?.creator) object.data.creator = userInfo.username;
    }),
  );
  stack.use(
    await validating({ ...target, operations: ['UPDATE'] }, ({ object, oldObject }) => {
      if (creatorsOf(object) !== creatorsOf(oldObject)) throw new Denial('the creator is fixed');
    }),
  );
  return stack;
}

export function admissionCases() {
  test('a copy settles though a webhook stamps, adds and removes fields on each write', async ({
    expect,
  }) => {
    await grow('tenants', 'stamp', 'stamp-parent', 'stamp-leaf');
    let stamps = 0;
    await using _ = await mutating(
      { resource: 'configmaps', namespaces: 'stamp-.*' },
      ({ object }) => {
        const stamp = String(++stamps);
        object.metadata.annotations = { ...object.metadata.annotations, stamp };
        object.data = { ...object.data, stamp, replaced: stamp, removed: undefined };
      },
    );
    await create(ConfigMap, 'stamp/it', { data: { a: '1', replaced: 'x', removed: 'x' } });
    for (const [value, writes] of [
      ['1', ['create']],
      ['2', ['create', 'update']],
    ]) {
      await patch(ConfigMap, 'stamp/it', { data: { a: value } });
      for (const name of ['stamp-parent', 'stamp-leaf']) {
        await expect.poll(dataOf(`${name}/it`)).toMatchObject({ a: value });
        await touch(name);
        await flush(ConfigMap, 'stamp', name);
        expect(await writesOf(`configmaps ${name}/it`)).toEqual(writes);
      }
    }
  });

  test('a copy to which a webhook adds an owner is still guarded, updated and deleted', async ({
    expect,
  }) => {
    await grow('tenants', 'owned', 'owned-a');
    const tenant = await userOf('owned', ['owned-a']);
    const { name, uid } = (await create(ConfigMap, 'owned-a/owner')).metadata;
    await using _ = await mutating({ ...bindings, namespaces: 'owned-a' }, ({ object }) => {
      object.metadata.ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name, uid }];
    });
    await create(RoleBinding, 'owned/it', grant('view', 'x'));
    const copy = await appears(RoleBinding, 'owned-a/it');
    expect(copy.metadata.ownerReferences).toHaveLength(1);
    expect(await outcome(tenant.patch(copy, grant('view', 'z')))).toMatch(/is inherited/);
    await patch(RoleBinding, 'owned/it', grant('view', 'y'));
    await expect.poll(() => find(RoleBinding, 'owned-a/it')).toMatchObject(grant('view', 'y'));
    await remove(RoleBinding, 'owned/it');
    await vanishes(RoleBinding, 'owned-a/it');
  });

  test('a webhook that strips the label leaves no copy that would outlast its source', async ({
    expect,
  }) => {
    await grow('tenants', 'strip', 'strip-a');
    await create(Secret, 'strip/older', { stringData: { a: '1' } });
    await appears(Secret, 'strip-a/older');
    const stripping = await mutating({ resource: 'secrets', namespaces: 'strip-a' }, (it) => {
      it.object.metadata.labels = { ...it.object.metadata.labels, [inheritedFrom]: undefined };
    });
    await patch(Secret, 'strip/older', { stringData: { a: '2' } });
    await create(Secret, 'strip/newer');
    await expect.poll(() => messagesOn('strip', 'older')).toMatch(/must keep the label/);
    await expect.poll(() => messagesOn('strip', 'newer')).toMatch(/admission removes the label/);
    expect(await find(Secret, 'strip-a/newer')).toBeUndefined();

    await stripping[Symbol.asyncDispose]();
    await appears(Secret, 'strip-a/newer');
    await expect
      .poll(() => find(Secret, 'strip-a/older'))
      .toMatchObject({ data: { a: btoa('2') } });
    const writes = await writesOf('secrets strip-a/newer');
    expect(writes.filter((it) => it === 'delete')).toHaveLength(1);
  });

  test('a copy follows its source though a webhook fixes its creator', async ({ expect }) => {
    await grow('tenants', 'creator', 'creator-a');
    await create(ConfigMap, 'creator/older', { data: { a: '1' } });
    await appears(ConfigMap, 'creator-a/older');
    await using _ = await recordCreators('creator.*');
    await create(ConfigMap, 'creator/it', { data: { a: '1', b: '1', creator: '?' } });
    await appears(ConfigMap, 'creator-a/it');
    await grow('creator', 'creator-b');

    const change = { metadata: { annotations: { note: 'n' } }, data: { a: '2', b: null } };
    for (const name of ['it', 'older']) await patch(ConfigMap, `creator/${name}`, change);
    await expect.poll(dataOf('creator-a/it')).toEqual({ a: '2', creator: watcherUser });
    await expect.poll(dataOf('creator-b/older')).toEqual({ a: '2' });
    for (const key of ['creator-a/it', 'creator-b/older']) {
      const { annotations } = (await find(ConfigMap, key)).metadata;
      expect(annotations).toMatchObject({ creator: watcherUser, note: 'n' });
    }
    expect(await writesOf('configmaps creator-a/it')).toEqual(['create', 'update']);
  });

  test('so does a copy that has no record of what was sent', async ({ expect }) => {
    await grow('tenants', 'legacy', 'legacy-parent', 'legacy-leaf');
    await using _ = await recordCreators('legacy.*');
    await create(ConfigMap, 'legacy/it', { metadata: { annotations: { note: '1' } } });
    const { metadata, ...copy } = await appears(ConfigMap, 'legacy-parent/it');
    const annotations = { creator: watcherUser, note: 'old', dropped: 'x' };
    await watcher.update({ ...copy, metadata: { ...metadata, annotations } });
    await expect
      .poll(async () => (await find(ConfigMap, 'legacy-parent/it'))?.metadata.annotations)
      .toEqual({
        creator: watcherUser,
        note: '1',
        'coppice.hnc.x-k8s.io/sent': expect.any(String),
      });
  });

  test.for([
    ['changed', (spec) => ({ ...spec, podSelector: { matchLabels: { app: 'other' } } })],
    ['removed', (spec) => ({ ...spec, podSelector: {} })],
    ['dropped', (spec) => ({ ...spec, ingress: undefined })],
    ['added', (spec) => ({ ...spec, egress: [{}] })],
    ['deleted', undefined],
  ])(
    'drift is repaired, in a leaf at its next list: a field is %s',
    async ([name, edit], { expect }) => {
      const [top, parent, leaf] = ['', '-parent', '-leaf'].map((it) => `drift-${name}${it}`);
      await grow('tenants', top, parent, leaf);
      const { spec } = await create(NetworkPolicy, `${top}/it`, {
        spec: { podSelector: { matchLabels: { app: 'a' } }, ingress: [{ ports: [{ port: 1 }] }] },
      });
      for (const namespace of [parent, leaf]) {
        const copy = await appears(NetworkPolicy, `${namespace}/it`);
        await (edit ? watcher.update({ ...copy, spec: edit(spec) }) : watcher.delete(copy));
        if (namespace === leaf) await touch(leaf);
        await expect
          .poll(async () => (await find(NetworkPolicy, `${namespace}/it`))?.spec)
          .toEqual(spec);
      }
    },
  );

  test('an immutable copy is replaced when a higher source takes its name', async ({ expect }) => {
    await grow('tenants', 'fixed', 'fixed-a');
    await create(ConfigMap, 'fixed/fixed', { data: { a: '1' }, immutable: true });
    await appears(ConfigMap, 'fixed-a/fixed');
    await create(ConfigMap, 'tenants/fixed', {
      metadata: { annotations: { 'propagate.hnc.x-k8s.io/treeSelect': 'fixed-a' } },
      data: { a: '2' },
    });
    await expect.poll(dataOf('fixed-a/fixed')).toEqual({ a: '2' });
    await remove(ConfigMap, 'tenants/fixed');
    await expect.poll(dataOf('fixed-a/fixed')).toEqual({ a: '1' });
  });
}
