import { randomUUID } from 'node:crypto';
import type { Mutator } from 'coppice/controller';
import { ConfigMap, Namespace, Role, RoleBinding } from 'coppice/kube';
import { HierarchyConfiguration, SubnamespaceAnchor } from 'coppice/tenancy';
import { until } from 'coppice/testing';
import { test } from 'vitest';
import {
  admin,
  appears,
  chain,
  create,
  depth,
  dryRun,
  find,
  flush,
  grant,
  grow,
  labelsOf,
  manifest,
  outcome,
  patch,
  remove,
  sandbox,
  setSpec,
  subnamespaceOf,
  userOf,
  vanishes,
  watcher,
  watcherName,
  watcherUser,
} from '../cluster.fixture.ts';
import { mutating } from '../mutator.fixture.ts';

const enforce = 'pod-security.kubernetes.io/enforce';
/** The only pod-security key that this cluster's `managedLabels` match. */
const version = 'pod-security.kubernetes.io/enforce-version';

/** Adds labels that are missing, and an annotation that differs in every write. */
const stamping =
  (labels: object): Mutator =>
  ({ object: { metadata } }) => {
    metadata.labels = { ...labels, ...metadata.labels };
    metadata.annotations = { ...metadata.annotations, 'policy.test/stamp': randomUUID() };
  };

const patchesOf = async (name: string) =>
  (await sandbox.plane.auditEvents({ user: watcherUser })).filter(
    ({ verb, objectRef, responseStatus }) =>
      verb === 'patch' &&
      objectRef?.resource === 'namespaces' &&
      objectRef.name === name &&
      responseStatus?.code === 200,
  ).length;

/** Coppice beside a cluster's policy engines, its Pod Security admission and its other users. */
export function neighbourRules() {
  test('a namespace is made and updated under a mutating webhook, and keeps what that adds', async ({
    expect,
  }) => {
    await using _ = await mutating(
      { resource: 'namespaces', namespaces: 'stamped.*|full-stamped' },
      stamping({ [enforce]: 'restricted', [version]: 'latest', 'cost-centre': '7' }),
    );
    const added = { [enforce]: 'restricted', [version]: 'latest', 'cost-centre': '7' };
    await grow('tenants', 'stamped', 'stamped-a');
    await chain('stamped', 'full-stamped');
    for (const value of ['one', 'two', undefined]) {
      const labels = value ? [{ key: 'team', value }] : null;
      await patch(SubnamespaceAnchor, 'tenants/stamped', { spec: { labels } });
      await expect.poll(async () => (await labelsOf('stamped-a')).team).toBe(value);
    }
    await flush(Role, 'stamped', 'stamped-a');
    for (const name of ['stamped', 'stamped-a', 'full-stamped']) {
      const { labels, annotations } = (await appears(Namespace, name)).metadata;
      expect(labels).toMatchObject(added);
      expect(annotations).toHaveProperty(['policy.test/stamp']);
    }
    expect(await patchesOf('stamped-a')).toBe(3);
  });

  test('a webhook that overrules a managed label starts no loop', async ({ expect }) => {
    await using _ = await mutating(
      { resource: 'namespaces', namespaces: 'tug-a' },
      ({ object }) => {
        object.metadata.labels = {
          ...object.metadata.labels,
          team: 'imposed',
          stamp: randomUUID(),
        };
      },
    );
    await grow('tenants', 'tug', 'tug-a');
    await patch(SubnamespaceAnchor, 'tug/tug-a', {
      spec: { labels: [{ key: 'team', value: 'x' }] },
    });
    await expect.poll(() => patchesOf('tug-a')).toBe(1);
    for (let round = 0; round < 3; round++) await flush(Role, 'tug', 'tug-a');
    expect(await patchesOf('tug-a')).toBe(1);
  });

  test("the watcher's token cannot pass its own change off as a webhook's", async ({ expect }) => {
    await grow('tenants', 'forge');
    await patch(Namespace, 'forge', { metadata: { labels: { [enforce]: 'restricted' } } });
    const entry = (manager: string, more = {}) => ({
      ...{ manager, operation: 'Update', apiVersion: 'v1', time: '2099-01-01T00:00:00Z' },
      ...{ fieldsType: 'FieldsV1', fieldsV1: { 'f:spec': { [`f:${manager}`]: {} } }, ...more },
    });
    const ownsIt = { fieldsV1: { 'f:metadata': { 'f:labels': { [`f:${enforce}`]: {} } } } };
    const forgeries = [
      undefined,
      [],
      [{}],
      [entry(watcherName)],
      [entry(watcherName), entry('other', ownsIt)],
      [entry(watcherName, { operation: 'Apply' })],
      [entry(watcherName, { subresource: 'status' })],
      [entry(watcherName), entry('other', { apiVersion: 'unknown.test/v9' })],
      [entry(watcherName), entry('other', { apiVersion: 'a/b/c' })],
      // Past ten entries, the server merges the oldest, which is then this request's.
      [entry(watcherName, { operation: 'Apply' }), ...[...'abcdefghijkl'].map((it) => entry(it))],
    ];
    const refused = /403.*hierarchy\.managed(Labels|Annotations)/;
    const born = { [depth('tenants')]: '1', [enforce]: 'privileged' };
    for (const managedFields of forgeries) {
      for (const fieldManager of [watcherName, 'other']) {
        const options = { ...dryRun, fieldManager };
        for (const change of [
          { labels: { [enforce]: 'privileged' } },
          { labels: { [enforce]: null } },
          { labels: { fresh: 'x' } },
          { annotations: { fresh: 'x' } },
        ]) {
          const metadata = { ...change, managedFields };
          const request = watcher.patch(manifest(Namespace, 'forge'), { metadata }, options);
          expect(await outcome(request)).toMatch(refused);
        }
        const annotations = { [subnamespaceOf]: 'tenants' };
        const metadata = { labels: born, annotations, managedFields };
        const request = watcher.request({
          ...{ method: 'POST', path: '/api/v1/namespaces' },
          query: { dryRun: 'All', fieldManager },
          body: manifest(Namespace, 'forged', { metadata }),
        });
        expect(await outcome(request)).toMatch(refused);
      }
    }
    const applied = manifest(Namespace, 'forge', { metadata: { labels: { fresh: 'x' } } });
    const request = watcher.apply(applied, { ...dryRun, fieldManager: watcherName });
    expect(await outcome(request)).toMatch(refused);
  });

  test('only someone with the cluster-wide right sets, changes or removes a pod-security key', async ({
    expect,
  }) => {
    const pinned = (value: string) => ({ labels: [{ key: version, value }] });
    await grow('tenants', 'pinned', 'pinned-a');
    await chain('full-pinned');
    const tenant = await userOf('pinner', ['pinned', 'full-pinned']);
    const anchor = manifest(SubnamespaceAnchor, 'pinned/pinned-a');
    const refused = /403.*pod-security labels.*cluster-wide rights/;
    const spec = pinned('v1.0');
    for (const request of [
      () => tenant.create(manifest(SubnamespaceAnchor, 'pinned/pinned-b', { spec })),
      () => tenant.patch(anchor, { spec }),
      () => setSpec('full-pinned', spec, tenant),
    ]) {
      expect(await outcome(request())).toMatch(refused);
    }

    await admin.patch(anchor, { spec: pinned('v1.30') });
    await setSpec('full-pinned', pinned('v1.30'));
    await expect.poll(() => labelsOf('pinned-a')).toMatchObject({ [version]: 'v1.30' });
    for (const request of [
      () => tenant.patch(anchor, { spec }),
      () => tenant.patch(anchor, { spec: null }),
      () => tenant.patch(anchor, { spec: { labels: [...pinned('v1.30').labels, ...spec.labels] } }),
      () => setSpec('full-pinned', { labels: [] }, tenant),
      () => tenant.delete(manifest(HierarchyConfiguration, 'full-pinned/hierarchy')),
    ]) {
      expect(await outcome(request())).toMatch(refused);
    }
    const labels = [{ key: 'team', value: 'mine' }, ...pinned('v1.30').labels];
    await tenant.patch(anchor, { spec: { labels } });
    await admin.patch(anchor, { spec: null });
    await expect.poll(() => labelsOf('pinned-a')).not.toHaveProperty([version]);
  });

  test('what is left of a namespace that was removed by force can be deleted', async ({
    expect,
  }) => {
    await create(Namespace, 'forced');
    const metadata = { finalizers: ['example.com/stuck'] };
    await create(ConfigMap, 'forced/stuck', { metadata });
    await create(RoleBinding, 'forced/stuck', { metadata, ...grant('view', 'x') });
    await remove(Namespace, 'forced');
    await until('the finalizer to be taken off', async () => {
      const namespace = await appears(Namespace, 'forced');
      return admin.update({ ...namespace, spec: { finalizers: [] } }, { subresource: 'finalize' });
    });
    await vanishes(Namespace, 'forced');
    await expect
      .poll(() => outcome(admin.create(manifest(ConfigMap, 'forced/new'), dryRun)))
      .toMatch(/404/);
    for (const kind of [ConfigMap, RoleBinding]) {
      expect(await outcome(remove(kind, 'forced/stuck'))).toBe('allowed');
    }
  });

  test('outside the trees, the rights that RBAC gives in a namespace are all that count', async ({
    expect,
  }) => {
    await create(Namespace, 'free');
    const user = await userOf('free', ['free'], 'cluster-admin');
    const metadata = { labels: { [enforce]: 'baseline' } };
    expect(await outcome(user.patch(manifest(Namespace, 'free'), { metadata }))).toBe('allowed');
    expect(await find(RoleBinding, `free/${watcherName}`)).toBeUndefined();
  });
}
