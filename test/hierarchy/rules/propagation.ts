import {
  ConfigMap,
  LimitRange,
  NetworkPolicy,
  ResourceQuota,
  Role,
  RoleBinding,
  Secret,
  kindOf,
} from 'coppice/kube';
import { SubnamespaceAnchor } from 'coppice/tenancy';
import { until } from 'coppice/testing';
import { test } from 'vitest';
import {
  admin,
  appears,
  create,
  depth,
  dryRun,
  eventsIn,
  find,
  flush,
  grant,
  grow,
  inheritedFrom,
  manifest,
  metrics,
  outcome,
  patch,
  remove,
  statusOf,
  vanishes,
  watcher,
} from '../cluster.fixture.ts';

const steered = (key: string, value: string | null) => ({
  metadata: { annotations: { [`propagate.hnc.x-k8s.io/${key}`]: value } },
});
const Policy = kindOf('admissionregistration.k8s.io/v1', 'ValidatingAdmissionPolicy');
const PolicyBinding = kindOf(Policy.apiVersion, 'ValidatingAdmissionPolicyBinding');

export function propagationRules() {
  test('edits, removed fields and deletions flow down', async ({ expect }) => {
    const copy = () => find(ConfigMap, 'flow-b/it');
    await grow('tenants', 'flow', 'flow-a', 'flow-b');
    const marks = { private: 'p', shared: 's' };
    await create(ConfigMap, 'flow/it', {
      metadata: { labels: marks, annotations: marks },
      data: { a: '1', b: '2' },
    });
    const { metadata } = await appears(ConfigMap, 'flow-b/it');
    expect(metadata.annotations).toEqual({
      shared: 's',
      'coppice.hnc.x-k8s.io/sent': expect.any(String),
    });
    expect(metadata.labels).toMatchObject({ shared: 's', [inheritedFrom]: 'flow' });
    expect(metadata.labels).not.toHaveProperty('private');

    await patch(ConfigMap, 'flow/it', { data: { a: null, b: '3' } });
    await expect.poll(async () => (await copy())?.data).toEqual({ b: '3' });
    await remove(ConfigMap, 'flow/it');
    await vanishes(ConfigMap, 'flow-b/it');
  });

  test('a changed roleRef flows down, even to cluster-admin', async ({ expect }) => {
    const role = async () => (await find(RoleBinding, 'ref-a/it'))?.roleRef.name;
    await grow('tenants', 'ref', 'ref-a');
    await create(RoleBinding, 'ref/it', grant('view', 'x'));
    await expect.poll(role).toBe('view');
    await remove(RoleBinding, 'ref/it');
    await create(RoleBinding, 'ref/it', grant('cluster-admin', 'x'));
    await expect.poll(role).toBe('cluster-admin');
  });

  test('policies arrive whole, before the bindings, and the anchor is Ok last', async ({
    expect,
  }) => {
    await grow('tenants', 'order');
    const ingress = [{ from: [{ podSelector: {} }] }];
    await create(NetworkPolicy, 'order/it', { spec: { podSelector: {}, ingress } });
    await create(LimitRange, 'order/it', {
      spec: { limits: [{ type: 'Container', default: { cpu: '1' } }] },
    });
    await create(ResourceQuota, 'order/it', { spec: { hard: { pods: '3' } } });
    await create(RoleBinding, 'order/it', grant('admin', 'x'));
    await grow('order', 'order-first');
    const kinds = [NetworkPolicy, LimitRange, ResourceQuota, RoleBinding];
    for (const kind of kinds) await appears(kind, 'order-first/it');

    // Kubernetes writes a quota's status soon after, so its version at birth comes from a watch.
    const place = { namespace: 'order-a' };
    const { resourceVersion } = await admin.list(ResourceQuota, place);
    const quotaAtBirth = async () => {
      for await (const { type, object } of admin.watch(ResourceQuota, {
        ...place,
        resourceVersion,
      })) {
        if (type === 'ADDED' && object.metadata.name === 'it') return object;
      }
    };
    await grow('order', 'order-a');
    const [policy, ...others] = await Promise.all([
      ...kinds.map((kind) => (kind === ResourceQuota ? quotaAtBirth() : find(kind, 'order-a/it'))),
      find(SubnamespaceAnchor, 'order/order-a'),
    ]);
    const versions = [policy, ...others].map((it) => Number(it?.metadata.resourceVersion));
    expect(policy).toMatchObject({ spec: { ingress } });
    expect(Math.max(...versions.slice(0, 3))).toBeLessThan(versions[3]!);
    expect(versions[3]).toBeLessThan(versions[4]!);
  });

  test('while a policy cannot be written, nobody is let in and Events say why', async ({
    expect,
  }) => {
    await grow('tenants', 'shut', 'shut-first');
    await create(NetworkPolicy, 'shut/refused', { spec: { podSelector: {} } });
    await appears(NetworkPolicy, 'shut-first/refused');
    const rule = {
      apiGroups: ['*'],
      apiVersions: ['*'],
      operations: ['CREATE'],
      resources: ['networkpolicies'],
    };
    await create(Policy, 'shut', {
      spec: {
        matchConstraints: { resourceRules: [{ ...rule, resourceNames: ['refused'] }] },
        validations: [{ expression: 'false' }],
      },
    });
    await create(PolicyBinding, 'shut', {
      spec: { policyName: 'shut', validationActions: ['Deny'] },
    });
    const probe = manifest(NetworkPolicy, 'default/refused', { spec: { podSelector: {} } });
    await until(
      'the policy',
      async () => (await outcome(admin.create(probe, dryRun))) !== 'allowed',
    );

    await create(SubnamespaceAnchor, 'shut/shut-a');
    await expect
      .poll(() => eventsIn('shut'))
      .toContain('hnc.x-k8s.io CannotPropagateObject refused');
    await expect
      .poll(() => eventsIn('shut-a'))
      .toContain('hnc.x-k8s.io CannotUpdateObject refused');
    expect(await statusOf('shut/shut-a')).toBe('Missing');
    const copies = await admin.list(RoleBinding, {
      namespace: 'shut-a',
      labelSelector: inheritedFrom,
    });
    expect(copies.items).toEqual([]);

    await remove(NetworkPolicy, 'shut/refused');
    await expect.poll(() => statusOf('shut/shut-a')).toBe('Ok');
  });

  test('selectors narrow it, and changing one adds and removes copies', async ({ expect }) => {
    const holders = async () => {
      const names = ['pick-a', 'pick-a1', 'pick-b'];
      const found = await Promise.all(names.map((name) => find(Secret, `${name}/it`)));
      return names.filter((_, index) => found[index]);
    };
    await grow('tenants', 'pick', 'pick-a', 'pick-a1');
    await grow('pick', 'pick-b');
    await create(Secret, 'pick/it', steered('treeSelect', 'pick-a'));
    await expect.poll(holders).toEqual(['pick-a', 'pick-a1']);
    await patch(Secret, 'pick/it', steered('select', `${depth('pick')}=1`));
    await expect.poll(holders).toEqual(['pick-a']);
    await patch(Secret, 'pick/it', steered('treeSelect', '!pick-a'));
    await expect.poll(holders).toEqual(['pick-b']);

    const source = (await find(Secret, 'pick/it'))!;
    await watcher.update({
      ...source,
      metadata: { ...source.metadata, ...steered('select', '!!').metadata },
    });
    await expect.poll(() => eventsIn('pick')).toContain('hnc.x-k8s.io CannotParseSelector it');
    await flush(Secret, 'pick', 'pick-b');
    expect(await holders()).toEqual(['pick-b']);

    await patch(Secret, 'pick/it', {
      metadata: {
        annotations: {
          ...steered('select', null).metadata.annotations,
          ...steered('none', 'true').metadata.annotations,
        },
      },
    });
    await expect.poll(holders).toEqual([]);
  });

  test('some objects are never copied', async ({ expect }) => {
    await grow('tenants', 'never', 'never-a');
    const token = { annotations: { 'kubernetes.io/service-account.name': 'default' } };
    await create(Secret, 'never/token', {
      type: 'kubernetes.io/service-account-token',
      metadata: token,
    });
    await create(Secret, 'never/release', { type: 'helm.sh/release.v1' });
    await create(Secret, 'never/held', { metadata: { finalizers: ['example.com/x'] } });
    await create(Secret, 'never/rancher', {
      metadata: { labels: { 'cattle.io/creator': 'norman' } },
    });
    await create(Secret, 'never/openshift', {
      metadata: { annotations: { 'openshift.io/description': 'x' } },
    });
    await create(ConfigMap, 'never/istio-ca-root-cert');
    for (const kind of [Secret, ConfigMap]) {
      await create(kind, 'never/plain');
      await appears(kind, 'never-a/plain');
      const { items } = await admin.list(kind, {
        namespace: 'never-a',
        labelSelector: inheritedFrom,
      });
      expect(items.map(({ metadata }) => metadata.name)).toEqual(['plain']);
    }
  });

  test("a descendant's own object is kept, and the conflict is reported", async ({ expect }) => {
    const conflicts =
      'coppice_hierarchy_propagation_conflicts{resource="roles.rbac.authorization.k8s.io"}';
    await grow('tenants', 'clash', 'clash-a', 'clash-b');
    const own = await create(Role, 'clash-a/it');
    await appears(Role, 'clash-b/it');
    await watcher.create(manifest(Role, 'clash/it'));
    await expect.poll(() => eventsIn('clash')).toContain('hnc.x-k8s.io CannotPropagateObject it');
    await expect.poll(metrics).toContain(`${conflicts} 1`);
    await expect
      .poll(async () => (await find(Role, 'clash-b/it'))?.metadata.labels?.[inheritedFrom])
      .toBe('clash');
    expect(await find(Role, 'clash-a/it')).toEqual(own);

    await remove(Role, 'clash-a/it');
    await appears(Role, 'clash-a/it');
    await expect.poll(metrics).toContain(`${conflicts} 0`);
  });
}
