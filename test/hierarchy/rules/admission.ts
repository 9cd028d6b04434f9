import {
  ClusterRole,
  ClusterRoleBinding,
  ConfigMap,
  Namespace,
  Role,
  RoleBinding,
} from 'coppice/kube';
import { HierarchyConfiguration, SubnamespaceAnchor } from 'coppice/tenancy';
import { test } from 'vitest';
import {
  admin,
  appears,
  chain,
  create,
  depth,
  dryRun,
  find,
  grant,
  grow,
  included,
  inheritedFrom,
  manifest,
  outcome,
  patch,
  remove,
  sandbox,
  setSpec,
  subnamespaceOf,
  userOf,
  watcherName,
} from '../cluster.fixture.ts';

const tryCreate = (...args: Parameters<typeof manifest>) =>
  outcome(admin.create(manifest(...args), dryRun));

export function admissionRules() {
  test('nobody can edit or forge a copy, and no right inside its namespace holds or deletes it', async ({
    expect,
  }) => {
    await grow('tenants', 'copy', 'copy-a');
    const owner = await create(ConfigMap, 'copy/it');
    await create(RoleBinding, 'copy/it', grant('view', 'x'));
    await Promise.all([appears(ConfigMap, 'copy-a/it'), appears(RoleBinding, 'copy-a/it')]);
    const {
      apiVersion,
      kind,
      metadata: { name, uid },
    } = owner;
    const finalizers = { metadata: { finalizers: ['example.com/x'] } };
    const insider = await userOf('copy-insider', ['copy-a'], 'cluster-admin');
    for (const request of [
      () => patch(ConfigMap, 'copy-a/it', { data: { a: '1' } }),
      () => patch(ConfigMap, 'copy-a/it', { metadata: { labels: { [inheritedFrom]: null } } }),
      () =>
        patch(ConfigMap, 'copy-a/it', {
          metadata: { ownerReferences: [{ apiVersion, kind, name, uid }] },
        }),
      ...[ConfigMap, RoleBinding].flatMap((it) => [
        () => insider.patch(manifest(it, 'copy-a/it'), finalizers),
        () => insider.patch(manifest(it, 'copy-a/it'), { metadata: { managedFields: [{}] } }),
        () => insider.delete(manifest(it, 'copy-a/it')),
      ]),
    ]) {
      expect(await outcome(request())).toMatch(/403.*its source in the namespace "copy"/);
    }

    const forged = { metadata: { labels: { [inheritedFrom]: 'tenants' } } };
    expect(await tryCreate(Role, 'copy-a/forged', forged)).toMatch(/only inherited objects/);
    expect(await outcome(patch(ConfigMap, 'copy/it', forged))).toMatch(/only inherited objects/);
  });

  test('tree labels and the included label cannot be changed by hand', async ({ expect }) => {
    await grow('tenants', 'hand');
    for (const [name, labels] of [
      ['hand', { [depth('tenants')]: null }],
      ['hand', { [depth('other')]: '1' }],
      ['hand', { [included]: 'false' }],
      ['hand', { [included]: null }],
      ['kube-system', { [included]: 'true' }],
      ['kube-system', { [depth('tenants')]: '1' }],
    ] as const) {
      for (const subresource of [undefined, 'status']) {
        const request = admin.patch(
          manifest(Namespace, name),
          { metadata: { labels } },
          { subresource },
        );
        expect(await outcome(request)).toMatch(/cannot be set by hand/);
      }
    }
    expect(
      await tryCreate(Namespace, 'born', { metadata: { labels: { [depth('tenants')]: '1' } } }),
    ).toMatch(/by hand/);
  });

  test('an anchor needs a name that it may have, and a parent in a tree', async ({ expect }) => {
    await create(Namespace, 'taken');
    await create(Namespace, 'unadopted', {
      metadata: { annotations: { [subnamespaceOf]: 'tenants' } },
    });
    await create(ClusterRoleBinding, 'powerful', {
      ...grant('view', ''),
      subjects: [
        { kind: 'ServiceAccount', namespace: 'subject', name: 'x' },
        { kind: 'Group', name: 'system:serviceaccounts:group' },
      ],
    });
    for (const [key, refusal] of [
      ['tenants/a.b', /422.*not a valid namespace name/],
      [`tenants/${'a'.repeat(64)}`, /422.*not a valid namespace name/],
      ['tenants/taken', /409.*already exists/],
      ['tenants/unadopted', /hierarchy.adopt/],
      ['tenants/kube-new', /excluded/],
      ['tenants/full-excluded', /excluded/],
      ['tenants/openshift', /reserved/],
      ['tenants/openshift-logging', /reserved/],
      ['tenants/gke-managed-system', /reserved/],
      ['tenants/cattle-system', /reserved/],
      ['tenants/subject', /ClusterRoleBinding "powerful"/],
      ['tenants/group', /ClusterRoleBinding "powerful"/],
      ['taken/child', /"taken" is outside the trees/],
      ['kube-system/child', /"kube-system" is excluded/],
    ] as const) {
      await expect.poll(() => tryCreate(SubnamespaceAnchor, key)).toMatch(refusal);
    }
    const spec = { labels: [{ key: 'other', value: 'x' }] };
    expect(await tryCreate(SubnamespaceAnchor, 'tenants/x', { spec })).toMatch(
      /hierarchy.managedLabels/,
    );
  });

  test('the limits on depth and on namespaces are refused by name', async ({ expect }) => {
    await grow('tenants', 'deep', 'deep-2', 'deep-3', 'deep-4', 'deep-5');
    expect(await tryCreate(SubnamespaceAnchor, 'deep-5/deep-6')).toMatch(/maxDepth is 5/);
    await grow('deep', 'deep-wide');
    expect(await tryCreate(SubnamespaceAnchor, 'deep/deep-more')).toMatch(
      /maxNamespacesPerTenant is 6/,
    );
    await chain('full-deep');
    await expect(setSpec('full-deep', { parent: 'deep' })).rejects.toThrow(
      /maxNamespacesPerTenant/,
    );
  });

  test('anchors with no namespace count towards the limit, whatever status they claim', async ({
    expect,
  }) => {
    await grow('tenants', 'hoard');
    for (const it of 'abcde') {
      await create(SubnamespaceAnchor, `hoard/hoard-${it}`, { status: { status: 'Conflict' } });
    }
    await expect
      .poll(() => tryCreate(SubnamespaceAnchor, 'hoard/hoard-f'))
      .toMatch(/maxNamespacesPerTenant is 6/);
  });

  test('a burst of anchors cannot exceed the limit', async ({ expect }) => {
    await grow('tenants', 'burst');
    await Promise.allSettled(
      [...'abcdefghij'].map((it) => create(SubnamespaceAnchor, `burst/burst-${it}`)),
    );
    await expect
      .poll(async () =>
        (await admin.list(SubnamespaceAnchor, { namespace: 'burst' })).items.map(
          (it) => it.status?.status,
        ),
      )
      .toSatisfy((states: string[]) => states.every((it) => it === 'Ok' || it === 'Forbidden'));
    expect((await admin.list(Namespace, { labelSelector: depth('burst') })).items).toHaveLength(6);
  });

  test('a parent must exist, take part and make no cycle, and a subnamespace stays put', async ({
    expect,
  }) => {
    await chain('full-p', 'full-p1');
    await grow('full-p', 'p-sub');
    await create(Namespace, 'outsider');
    for (const [name, parent, refusal] of [
      ['full-p', 'absent', /does not exist/],
      ['full-p', '../x', /does not exist/],
      ['full-p', 'kube-system', /excluded/],
      ['full-p', 'outsider', /outside the trees/],
      ['full-p', 'full-p1', /409.*cycle/],
      ['full-p', 'full-p', /409.*cycle/],
      ['p-sub', 'full-p1', /409.*is a subnamespace/],
      ['p-sub', undefined, /409.*is a subnamespace/],
      ['outsider', 'full-p', /outside the trees/],
      ['tenants', 'full-p', /is a root/],
    ] as const) {
      expect(await outcome(setSpec(name, { parent }))).toMatch(refusal);
    }
    expect(await tryCreate(HierarchyConfiguration, 'full-p/other')).toMatch(/422.*"hierarchy"/);
    const annotations = { 'hnc.x-k8s.io/managed-by': 'other' };
    expect(await outcome(patch(Namespace, 'full-p1', { metadata: { annotations } }))).toMatch(
      /is a child of/,
    );
  });

  test('a move needs the admins of the highest ancestor left and of the new parent', async ({
    expect,
  }) => {
    await Promise.all([chain('full-from', 'full-mid', 'full-mover'), chain('full-to')]);
    const user = await userOf('mover', ['full-mover']);
    const move = () => outcome(setSpec('full-mover', { parent: 'full-to' }, user));
    const leave = user.delete(manifest(HierarchyConfiguration, 'full-mover/hierarchy'));
    expect(await outcome(leave)).toMatch(/in "full-from", the highest ancestor/);
    const owner = { apiVersion: 'v1', kind: 'ConfigMap', name: 'gone', uid: '1' };
    for (const metadata of [{ ownerReferences: [owner] }, { finalizers: ['example.com/x'] }]) {
      const request = user.patch(manifest(HierarchyConfiguration, 'full-mover/hierarchy'), {
        metadata,
      });
      expect(await outcome(request)).toMatch(/an owner or a finalizer/);
    }
    expect(await move()).toMatch(/in "full-from", the highest ancestor/);
    await create(RoleBinding, 'full-from/from', grant('admin', 'mover'));
    await expect.poll(move).toMatch(/in "full-to", the new parent/);
    await create(RoleBinding, 'full-to/to', grant('admin', 'mover'));
    await expect.poll(move).toBe('allowed');
  });

  test('a hierarchy that is being deleted takes no parent', async ({ expect }) => {
    await chain('full-going');
    await create(HierarchyConfiguration, 'full-going/hierarchy', {
      metadata: { finalizers: ['example.com/x'] },
    });
    await remove(HierarchyConfiguration, 'full-going/hierarchy');
    await expect(setSpec('full-going', { parent: 'tenants' })).rejects.toThrow(/being deleted/);
  });

  test('the right to create namespaces is not the right to choose their parent', async ({
    expect,
  }) => {
    const user = await userOf('founder', []);
    await create(ClusterRole, 'founder', {
      rules: [{ apiGroups: [''], resources: ['namespaces'], verbs: ['create'] }],
    });
    await create(ClusterRoleBinding, 'founder', grant('founder', 'founder'));
    const found = (annotations: object) =>
      outcome(
        user.create(manifest(Namespace, 'full-founded', { metadata: { annotations } }), dryRun),
      );
    await expect.poll(() => found({})).toBe('allowed');
    expect(await found({ [subnamespaceOf]: 'tenants' })).toMatch(/cluster-wide/);
  });

  test("a source, a selector or a move cannot collide with a descendant's own object", async ({
    expect,
  }) => {
    const selecting = (value: string) => ({
      metadata: { annotations: { 'propagate.hnc.x-k8s.io/treeSelect': value } },
    });
    const collides = /409.*Role "it" in "hit-a"/;
    await grow('tenants', 'hit', 'hit-a');
    await create(Role, 'hit-a/it');
    await expect.poll(() => tryCreate(Role, 'hit/it')).toMatch(collides);
    await create(Role, 'hit/it', selecting('!hit-a'));
    expect(await outcome(patch(Role, 'hit/it', selecting('hit-a')))).toMatch(collides);
    expect(await outcome(patch(Role, 'hit/it', selecting('a,b')))).toMatch(/400.*only one/);
    const misspelt = { metadata: { annotations: { 'propagate.hnc.x-k8s.io/treeselect': 'a' } } };
    expect(await outcome(patch(Role, 'hit/it', misspelt))).toMatch(/400.*no selector/);

    for (const name of ['full-hit', 'full-hit-a']) {
      await chain(name);
      await create(Role, `${name}/it`);
    }
    expect(await outcome(setSpec('full-hit-a', { parent: 'full-hit' }))).toMatch(
      /409.*Role "it" in "full-hit-a"/,
    );
  });

  test("all rights inside a namespace reach neither its place nor the watcher's binding", async ({
    expect,
  }) => {
    await grow('tenants', 'inside');
    const user = await userOf('insider', ['inside'], 'cluster-admin');
    const change = (metadata: object) =>
      outcome(user.patch(manifest(Namespace, 'inside'), { metadata }));
    expect(await change({ labels: { mine: 'x' } })).toBe('allowed');
    expect(
      await change({ labels: { 'pod-security.kubernetes.io/enforce': 'privileged' } }),
    ).toMatch(/cluster-wide/);
    expect(await change({ annotations: { [subnamespaceOf]: 'nest' } })).toMatch(/cluster-wide/);
    expect(await outcome(user.delete(manifest(RoleBinding, `inside/${watcherName}`)))).toMatch(
      /leave it in place/,
    );
    const all = user.request({
      method: 'DELETE',
      path: '/apis/rbac.authorization.k8s.io/v1/namespaces/inside/rolebindings',
      query: { labelSelector: 'app.kubernetes.io/part-of' },
    });
    expect(await outcome(all)).toMatch(/403/);
    expect(await find(RoleBinding, `inside/${watcherName}`)).toBeDefined();
    expect(
      await sandbox.plane.kubectl([
        'get',
        'validatingadmissionpolicies',
        '-o',
        'jsonpath={..expressionWarnings}',
      ]),
    ).toBe('');
  });
}
