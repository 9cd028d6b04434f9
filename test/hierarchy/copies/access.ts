import { Denial } from 'coppice/controller';
import {
  ConfigMap,
  Namespace,
  Pod,
  ResourceQuota,
  Role,
  RoleBinding,
  ServiceAccount,
} from 'coppice/kube';
import { SubnamespaceAnchor } from 'coppice/tenancy';
import { until } from 'coppice/testing';
import { test } from 'vitest';
import {
  admin,
  appears,
  chain,
  create,
  dryRun,
  find,
  flush,
  grant,
  grow,
  inheritedFrom,
  manifest,
  outcome,
  patch,
  reasonsOf,
  remove,
  statusOf,
  userOf,
  vanishes,
  watcherName,
} from '../cluster.fixture.ts';
import { validating } from '../mutator.fixture.ts';

const rbac = 'rbac.authorization.k8s.io';
const accounts = (...names: string[]) => ({
  subjects: names.map((name) => ({ kind: 'ServiceAccount', namespace: 'default', name })),
});
const subjectsOf = (key: string) => async () =>
  (await find(RoleBinding, key))?.subjects?.map(({ name }) => name);

export function accessCases() {
  test('revocations reach a halted namespace, where all else stays as it is', async ({
    expect,
  }) => {
    await chain('full-top', 'full-mid', 'full-orphan', 'full-below');
    const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['get', 'delete'] }];
    for (const top of ['full-top', 'full-mid']) {
      await create(RoleBinding, `${top}/${top}`, { ...grant('view', 'x'), ...accounts('a', 'b') });
      await create(Role, `${top}/${top}`, { rules });
      await create(ConfigMap, `${top}/${top}`);
      for (const kind of [RoleBinding, Role, ConfigMap]) await appears(kind, `full-below/${top}`);
    }
    await remove(Namespace, 'full-mid');
    await expect.poll(() => reasonsOf('full-orphan')).toEqual(['ActivitiesHalted/ParentMissing']);

    await remove(ConfigMap, 'full-top/full-top');
    await create(RoleBinding, 'full-top/later', grant('view', 'x'));
    await patch(RoleBinding, 'full-top/full-top', accounts('a'));
    await patch(Role, 'full-top/full-top', { rules: [{ ...rules[0], verbs: ['get'] }] });
    for (const name of ['full-orphan', 'full-below']) {
      await vanishes(RoleBinding, `${name}/full-mid`);
      await expect.poll(subjectsOf(`${name}/full-top`)).toEqual(['a']);
      await expect
        .poll(async () => (await find(Role, `${name}/full-top`))?.rules?.[0]?.verbs)
        .toEqual(['get']);
    }
    await remove(RoleBinding, 'full-top/full-top');
    await vanishes(RoleBinding, 'full-below/full-top');
    expect(await find(RoleBinding, 'full-below/later')).toBeUndefined();
    expect(await find(Role, 'full-below/full-mid')).toBeDefined();
    expect(await find(ConfigMap, 'full-below/full-top')).toBeDefined();
  });

  test('a RoleBinding that a finalizer holds, above or below, grants nothing once deleted', async ({
    expect,
  }) => {
    const held = { metadata: { finalizers: ['example.com/x'] } };
    await grow('tenants', 'kept', 'kept-a', 'kept-b');
    const user = await userOf('kept', ['kept']);
    const read = () => outcome(user.list(ConfigMap, { namespace: 'kept-a' }));
    await expect.poll(read).toBe('allowed');
    await patch(RoleBinding, 'kept-a/kept', held);
    await user.patch(manifest(RoleBinding, 'kept/kept'), held);
    await remove(RoleBinding, 'kept/kept');
    await vanishes(RoleBinding, 'kept-b/kept');
    await expect.poll(read).toMatch(/403/);
    await expect
      .poll(async () => (await find(RoleBinding, 'kept-a/kept'))?.metadata.deletionTimestamp)
      .toBeDefined();
  });

  test('revocations reach a terminating namespace that its tenant holds with a Pod', async ({
    expect,
  }) => {
    await grow('tenants', 'linger', 'linger-a');
    const tenant = await userOf('linger', ['linger']);
    await create(RoleBinding, 'linger/it', { ...grant('view', 'x'), ...accounts('a', 'b') });
    await Promise.all([appears(RoleBinding, 'linger-a/it'), create(ServiceAccount, 'linger-a/it')]);
    const pod = manifest(Pod, 'linger-a/it', {
      metadata: { finalizers: ['example.com/x'] },
      spec: { serviceAccountName: 'it', containers: [{ name: 'c', image: 'none' }] },
    });
    await until('the Pod', () => tenant.create(pod));
    await tenant.delete(manifest(SubnamespaceAnchor, 'linger/linger-a'));
    await until(
      'its deletion',
      async () => (await find(Pod, 'linger-a/it'))?.metadata.deletionTimestamp,
    );

    const unbind = tenant.delete(manifest(RoleBinding, `linger-a/${watcherName}`));
    expect(await outcome(unbind)).toMatch(/leave it in place/);
    await patch(RoleBinding, 'linger/it', accounts('a'));
    await expect.poll(subjectsOf('linger-a/it')).toEqual(['a']);
    await remove(RoleBinding, 'linger/linger');
    await expect
      .poll(() => outcome(tenant.list(ConfigMap, { namespace: 'linger-a' })))
      .toMatch(/403/);
    await admin.patch(pod, { metadata: { finalizers: null } });
  });

  test('a copy whose deletion is refused loses its subjects, and goes once it can', async ({
    expect,
  }) => {
    await grow('tenants', 'guarded', 'guarded-a');
    await create(RoleBinding, 'guarded/it', grant('view', 'x'));
    await appears(RoleBinding, 'guarded-a/it');
    const target = { group: rbac, resource: 'rolebindings', namespaces: 'guarded-a' };
    const refusal = await validating({ ...target, operations: ['DELETE'] }, () => {
      throw new Denial('bindings are protected here');
    });
    await remove(RoleBinding, 'guarded/it');
    await expect.poll(subjectsOf('guarded-a/it')).toBeUndefined();
    expect(await find(RoleBinding, 'guarded-a/it')).toBeDefined();
    await refusal[Symbol.asyncDispose]();
    await vanishes(RoleBinding, 'guarded-a/it');
  });

  test('a copy whose narrowing is refused is deleted', async ({ expect }) => {
    await grow('tenants', 'narrow', 'narrow-a');
    await create(RoleBinding, 'narrow/it', { ...grant('view', 'x'), ...accounts('a', 'b') });
    await appears(RoleBinding, 'narrow-a/it');
    const target = { group: rbac, resource: 'rolebindings', namespaces: 'narrow-a' };
    await using _ = await validating({ ...target, operations: ['UPDATE'] }, () => {
      throw new Denial('bindings are immutable here');
    });
    await patch(RoleBinding, 'narrow/it', accounts('a'));
    await expect.poll(subjectsOf('narrow-a/it')).toEqual(['a']);
  });

  test("a revocation does not wait for the namespace's other copies", async () => {
    await grow('tenants', 'busy', 'busy-a');
    await create(RoleBinding, 'busy/it', grant('view', 'x'));
    await appears(RoleBinding, 'busy-a/it');
    const [reached, released] = [Promise.withResolvers(), Promise.withResolvers()];
    const target = { group: rbac, resource: 'roles', namespaces: 'busy-a' };
    await using _ = await validating(target, () => {
      reached.resolve(undefined);
      return released.promise;
    });
    await create(Role, 'busy/slow');
    await reached.promise;
    await remove(RoleBinding, 'busy/it');
    await vanishes(RoleBinding, 'busy-a/it');
    released.resolve(undefined);
    await appears(Role, 'busy-a/slow');
  });

  test.for([
    ['account', { kind: 'ServiceAccount', namespace: 'ci-account', name: 'deploy' }],
    ['user', { kind: 'User', name: 'system:serviceaccount:ci-user:deploy' }],
    ['group', { kind: 'Group', name: 'system:serviceaccounts:ci-group' }],
  ])(
    "a name that another tenant's binding has as a subject is refused: %s",
    async ([form, subject], { expect }) => {
      const [owner, other, name] = [`owner-${form}`, `other-${form}`, `ci-${form}`];
      await Promise.all([grow('tenants', owner, `${owner}-a`), grow('tenants', other)]);
      const binding = { ...grant('view', 'x'), subjects: [subject] };
      const ask = (parent: string) => () =>
        outcome(admin.create(manifest(SubnamespaceAnchor, `${parent}/${name}`), dryRun));
      await create(RoleBinding, `${owner}-a/deploy`, binding);
      await expect.poll(ask(other)).toMatch(/403.*RoleBinding "deploy" in "owner-/);
      expect(await ask('tenants')()).toMatch(/403/);
      expect(await ask(owner)()).toBe('allowed');
      await remove(RoleBinding, `${owner}-a/deploy`);
      await expect.poll(ask(other)).toBe('allowed');

      const annotations = { 'propagate.hnc.x-k8s.io/none': 'true' };
      await create(RoleBinding, `tenants/${name}`, { ...binding, metadata: { annotations } });
      await expect.poll(ask(owner)).toMatch(/403.*in "tenants"/);
    },
  );

  test('an anchor that was admitted before the binding waits until that is gone', async ({
    expect,
  }) => {
    await Promise.all([grow('tenants', 'early'), grow('tenants', 'late')]);
    const refusal = await validating({ resource: 'namespaces', namespaces: 'wanted' }, () => {
      throw new Denial('not yet');
    });
    await create(SubnamespaceAnchor, 'early/wanted');
    const subjects = [{ kind: 'ServiceAccount', namespace: 'wanted', name: 'deploy' }];
    await create(RoleBinding, 'late/deploy', { ...grant('view', 'x'), subjects });
    await expect.poll(() => statusOf('early/wanted')).toBe('Forbidden');
    await refusal[Symbol.asyncDispose]();
    await remove(RoleBinding, 'late/deploy');
    await expect.poll(() => statusOf('early/wanted')).toBe('Ok');
  });

  test('nobody is let in, and the anchor is not Ok, until an inherited quota is in force', async ({
    expect,
  }) => {
    await grow('tenants', 'quota', 'quota-first');
    await create(ResourceQuota, 'quota/it', { spec: { hard: { secrets: '0' } } });
    await create(RoleBinding, 'quota/it', grant('admin', 'x'));
    await Promise.all([ResourceQuota, RoleBinding].map((it) => appears(it, 'quota-first/it')));
    const released = Promise.withResolvers();
    const target = { resource: 'resourcequotas/status', namespaces: 'quota-a' };
    await using _ = await validating(target, () => released.promise);

    await create(SubnamespaceAnchor, 'quota/quota-a');
    await until('a status', () => statusOf('quota/quota-a'));
    await flush(Role, 'quota', 'quota-a');
    expect(await statusOf('quota/quota-a')).toBe('Missing');
    const copies = await admin.list(RoleBinding, {
      namespace: 'quota-a',
      labelSelector: inheritedFrom,
    });
    expect(copies.items).toEqual([]);
    released.resolve(undefined);
    await expect.poll(() => statusOf('quota/quota-a')).toBe('Ok');
    expect(await find(RoleBinding, 'quota-a/it')).toBeDefined();
  });
}
