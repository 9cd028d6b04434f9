import { ConfigMap, Namespace, Role, RoleBinding } from 'coppice/kube';
import { HierarchyConfiguration, HNCConfiguration, SubnamespaceAnchor } from 'coppice/tenancy';
import { until } from 'coppice/testing';
import { test } from 'vitest';
import {
  appears,
  chain,
  create,
  depth,
  find,
  grant,
  grow,
  included,
  inheritedFrom,
  labelsOf,
  manifest,
  metrics,
  patch,
  reasonsOf,
  remove,
  sandbox,
  setSpec,
  statusOf,
  subnamespaceOf,
  userOf,
  vanishes,
  watcher,
} from '../cluster.fixture.ts';

export function treeRules() {
  test("a namespace's admin nests subnamespaces, which have HNC's marks", async ({ expect }) => {
    await grow('tenants', 'nest');
    const user = await userOf('nester', ['nest']);
    for (const name of ['nest-b', 'nest-a']) {
      await user.create(manifest(SubnamespaceAnchor, `nest/${name}`));
    }
    await expect.poll(() => statusOf('nest/nest-a')).toBe('Ok');

    expect((await find(Namespace, 'nest-a'))?.metadata).toMatchObject({
      annotations: { [subnamespaceOf]: 'nest' },
      labels: {
        [depth('nest-a')]: '0',
        [depth('nest')]: '1',
        [depth('tenants')]: '2',
        [included]: 'true',
      },
    });
    expect((await find(RoleBinding, 'nest-a/nester'))?.metadata.labels).toEqual({
      [inheritedFrom]: 'nest',
      'app.kubernetes.io/managed-by': 'hnc.x-k8s.io',
    });
    expect((await find(SubnamespaceAnchor, 'nest/nest-a'))?.metadata.finalizers).toEqual([
      'hnc.x-k8s.io',
    ]);
    await expect
      .poll(() => find(HierarchyConfiguration, 'nest/hierarchy'))
      .toMatchObject({
        metadata: { finalizers: ['hnc.x-k8s.io/hasSubnamespace'] },
        spec: { parent: 'tenants' },
        status: { children: ['nest-a', 'nest-b'] },
      });
    expect(await sandbox.plane.kubectl(['get', 'subns', '-n', 'nest'])).toMatch(/nest-a +Ok/);
  });

  test('an adopted namespace on its own is labelled, and gets nothing else', async ({ expect }) => {
    await chain('full-alone');
    expect(await labelsOf('full-alone')).toMatchObject({ [included]: 'true' });
    expect(
      await sandbox.plane.kubectl([
        'get',
        'rolebindings,hierarchyconfigurations',
        '-n',
        'full-alone',
      ]),
    ).toBe('');
  });

  test("a move relabels the subtree and swaps the ancestors' copies", async ({ expect }) => {
    await Promise.all([chain('full-old', 'full-moved'), chain('full-new')]);
    await grow('full-moved', 'moved-leaf');
    await create(Role, 'full-old/old');
    await create(Role, 'full-new/new');
    await appears(Role, 'moved-leaf/old');

    await setSpec('full-moved', { parent: 'full-new' });
    await appears(Role, 'moved-leaf/new');
    await vanishes(Role, 'moved-leaf/old');
    await expect.poll(() => labelsOf('moved-leaf')).toMatchObject({ [depth('full-new')]: '2' });
    expect(await labelsOf('moved-leaf')).not.toHaveProperty([depth('full-old')]);
    await expect
      .poll(
        async () => (await find(HierarchyConfiguration, 'full-old/hierarchy'))?.status?.children,
      )
      .toBeUndefined();

    await setSpec('full-moved', { parent: undefined });
    await vanishes(Role, 'moved-leaf/new');
  });

  test('managed labels and annotations flow down, and the highest wins', async ({ expect }) => {
    const team = (value: string) => [{ key: 'team', value }];
    await chain('full-marks');
    await grow('full-marks', 'marks-a', 'marks-b');
    const annotations = [{ key: 'example.com/owner', value: 'a b' }];
    await patch(SubnamespaceAnchor, 'full-marks/marks-a', {
      spec: { labels: team('low'), annotations },
    });
    await expect
      .poll(async () => (await find(Namespace, 'marks-b'))?.metadata)
      .toMatchObject({ labels: { team: 'low' }, annotations: { 'example.com/owner': 'a b' } });
    await setSpec('full-marks', { labels: team('high') });
    await expect.poll(() => labelsOf('marks-b')).toMatchObject({ team: 'high' });
    await setSpec('full-marks', { labels: [] });
    await patch(SubnamespaceAnchor, 'full-marks/marks-a', { spec: { labels: null } });
    await expect.poll(() => labelsOf('marks-b')).not.toHaveProperty('team');
  });

  test('the tree labels of a root that is managed elsewhere flow down', async ({ expect }) => {
    const annotations = { 'hnc.x-k8s.io/managed-by': 'other' };
    await create(Namespace, 'full-external', {
      metadata: { annotations, labels: { [depth('org')]: '1' } },
    });
    await grow('full-external', 'external-a');
    expect(await labelsOf('external-a')).toMatchObject({ [depth('org')]: '2' });
    await expect(setSpec('full-external', { parent: 'tenants' })).rejects.toThrow(
      /managed by "other"/,
    );
  });

  test('a full namespace is converted to a subnamespace, and back', async ({ expect }) => {
    const annotate = (value: string | null) =>
      patch(Namespace, 'full-convert', { metadata: { annotations: { [subnamespaceOf]: value } } });
    await chain('full-convert');
    await annotate('tenants');
    await expect
      .poll(() => reasonsOf('full-convert'))
      .toEqual(['BadConfiguration/SubnamespaceAnchorMissing']);
    await grow('tenants', 'full-convert');
    await expect.poll(() => reasonsOf('full-convert')).toEqual([]);

    await annotate(null);
    await expect.poll(() => statusOf('tenants/full-convert')).toBe('Conflict');
    await remove(SubnamespaceAnchor, 'tenants/full-convert');
    await vanishes(SubnamespaceAnchor, 'tenants/full-convert');
    expect((await find(Namespace, 'full-convert'))?.status?.phase).toBe('Active');
    expect(await labelsOf('full-convert')).toMatchObject({ [depth('tenants')]: '1' });
  });

  // The watcher's token passes the webhook by, as an edit made before it was installed would have.
  test('a cycle is reported, and freezes all but revocations below it until it is repaired', async ({
    expect,
  }) => {
    await chain('full-cycle-a', 'full-cycle-b', 'full-cycle-c');
    await create(ConfigMap, 'full-cycle-a/frozen');
    await create(RoleBinding, 'full-cycle-a/revoked', grant('view', 'x'));
    await appears(ConfigMap, 'full-cycle-c/frozen');
    await appears(RoleBinding, 'full-cycle-c/revoked');
    await setSpec('full-cycle-a', { parent: 'full-cycle-b' }, watcher);
    await expect.poll(() => reasonsOf('full-cycle-b')).toEqual(['ActivitiesHalted/InCycle']);
    await expect
      .poll(() => reasonsOf('full-cycle-c'))
      .toEqual(['ActivitiesHalted/AncestorHaltActivities']);
    await remove(ConfigMap, 'full-cycle-a/frozen');
    await remove(RoleBinding, 'full-cycle-a/revoked');
    await vanishes(RoleBinding, 'full-cycle-c/revoked');
    await expect
      .poll(async () => (await find(HNCConfiguration, 'config'))?.status?.conditions)
      .toContainEqual(
        expect.objectContaining({
          type: 'NamespaceCondition',
          message: expect.stringContaining('full-cycle-a'),
        }),
      );
    expect(await metrics()).toContain('{type="ActivitiesHalted",reason="InCycle"} 2');
    expect(await find(ConfigMap, 'full-cycle-c/frozen')).toBeDefined();
    await expect(setSpec('full-cycle-c', { parent: 'tenants' })).rejects.toThrow(/is halted/);

    await setSpec('full-cycle-a', { parent: undefined });
    await vanishes(ConfigMap, 'full-cycle-c/frozen');
    await expect.poll(() => reasonsOf('full-cycle-c')).toEqual([]);
  });

  test('an illegal parent, label or annotation is reported and not acted on', async ({
    expect,
  }) => {
    const entries = [{ key: 'pod-security.kubernetes.io/enforce', value: 'privileged' }];
    await chain('full-illegal');
    await setSpec(
      'full-illegal',
      { parent: 'kube-system', labels: entries, annotations: entries },
      watcher,
    );
    await expect
      .poll(() => reasonsOf('full-illegal'))
      .toEqual([
        'ActivitiesHalted/IllegalParent',
        'BadConfiguration/IllegalManagedLabel',
        'BadConfiguration/IllegalManagedAnnotation',
      ]);
    expect(Object.keys(await labelsOf('full-illegal')).join()).not.toMatch(
      /pod-security|kube-system/,
    );
  });

  test("a subnamespace's hierarchy is made again if it is deleted", async ({ expect }) => {
    await grow('tenants', 'remade', 'remade-a');
    await until(
      'the finalizer',
      async () => (await find(HierarchyConfiguration, 'remade/hierarchy'))?.metadata.finalizers,
    );
    const { uid } = (await appears(HierarchyConfiguration, 'remade/hierarchy')).metadata;
    await remove(HierarchyConfiguration, 'remade/hierarchy');
    await expect
      .poll(
        async () => (await find(HierarchyConfiguration, 'remade/hierarchy'))?.metadata.uid ?? uid,
      )
      .not.toBe(uid);
    expect(await labelsOf('remade-a')).toMatchObject({ [depth('tenants')]: '2' });
  });
}
