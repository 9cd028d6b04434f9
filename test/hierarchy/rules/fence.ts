import {
  ClusterRoleBinding,
  ConfigMap,
  MutatingWebhookConfiguration,
  Namespace,
  RoleBinding,
  Secret,
  ValidatingWebhookConfiguration,
} from 'coppice/kube';
import { HierarchyConfiguration } from 'coppice/tenancy';
import { test } from 'vitest';
import {
  create,
  depth,
  dryRun,
  find,
  grant,
  grow,
  included,
  manifest,
  outcome,
  sandbox,
  subnamespaceOf,
  watcher,
  watcherName,
  watcherUser,
} from '../cluster.fixture.ts';

const ownBinding = (namespace: string) =>
  manifest(RoleBinding, `${namespace}/${watcherName}`, {
    ...grant(`${watcherName}-tree`, ''),
    subjects: [{ kind: 'ServiceAccount', namespace: 'coppice-system', name: watcherName }],
  });
const change = (name: string, metadata: object) =>
  outcome(watcher.patch(manifest(Namespace, name), { metadata }));
const fenced = /403.*fenced out/;

/** Every request here is made with the watcher's own token. */
export function fenceRules() {
  test.for(['kube-system', 'default', 'coppice-system', 'bystander', 'full-excluded'])(
    'the watcher cannot read in, get into, mark or delete %s',
    async (namespace, { expect }) => {
      if (!(await find(Namespace, namespace))) {
        await create(Namespace, namespace, {
          metadata: { annotations: { [subnamespaceOf]: 'tenants' } },
        });
      }
      await create(Secret, `${namespace}/private`);
      expect(await outcome(watcher.get(Secret, { namespace, name: 'private' }))).toMatch(/403/);
      expect(await outcome(watcher.list(Secret, { namespace }))).toMatch(/403/);
      expect(await outcome(watcher.update(ownBinding(namespace)))).toMatch(fenced);
      expect(
        await outcome(watcher.create(manifest(HierarchyConfiguration, `${namespace}/hierarchy`))),
      ).toMatch(fenced);
      expect(await change(namespace, { labels: { [depth('tenants')]: '1' } })).toMatch(fenced);
      expect(await change(namespace, { labels: { [included]: 'true' } })).toMatch(fenced);
      expect(await outcome(watcher.delete(manifest(Namespace, namespace), dryRun))).toMatch(/403/);
    },
  );

  test('it reads no user data across the cluster, and has never tried to', async ({ expect }) => {
    const reads = (await sandbox.plane.auditEvents({ user: watcherUser })).filter(
      ({ verb, objectRef, userAgent }) =>
        ['list', 'watch'].includes(verb) &&
        !objectRef?.namespace &&
        !objectRef?.name &&
        userAgent?.includes(watcherName),
    );
    expect(new Set(reads.map(({ objectRef }) => objectRef?.resource))).toEqual(
      new Set([
        'namespaces',
        'subnamespaceanchors',
        'hierarchyconfigurations',
        'hncconfigurations',
        'hierarchicalresourcequotas',
        'clusterrolebindings',
      ]),
    );
    for (const kind of [Secret, ConfigMap, RoleBinding]) {
      expect(await outcome(watcher.list(kind))).toMatch(/403/);
    }
    expect(
      await outcome(watcher.create(manifest(ClusterRoleBinding, 'x', grant('view', 'x')))),
    ).toMatch(/403/);
  });

  test('it creates only subnamespaces of the trees, and sets only its own marks', async ({
    expect,
  }) => {
    const born = (name: string, metadata: object) =>
      outcome(watcher.create(manifest(Namespace, name, { metadata }), dryRun));
    const marks = {
      labels: { [depth('tenants')]: '1' },
      annotations: { [subnamespaceOf]: 'tenants' },
    };
    expect(await born('fine', marks)).toBe('allowed');
    expect(await born('kube-fine', marks)).toMatch(fenced);
    expect(await born('openshift-fine', marks)).toMatch(/a platform reserves/);
    expect(await born('stray', { annotations: marks.annotations })).toMatch(fenced);
    expect(await born('whole', { labels: marks.labels })).toMatch(/only subnamespaces/);

    await grow('tenants', 'fenced');
    const ownerReferences = [{ apiVersion: 'v1', kind: 'Namespace', name: 'gone', uid: '1' }];
    expect(
      await change('fenced', { labels: { 'pod-security.kubernetes.io/enforce': 'privileged' } }),
    ).toMatch(/managedLabels/);
    expect(await change('tenants', { annotations: marks.annotations })).toMatch(
      /managedAnnotations/,
    );
    for (const key of [included, depth('tenants')]) {
      expect(await change('fenced', { labels: { [key]: null } })).toMatch(/out of the trees/);
    }
    expect(await change('tenants', { ownerReferences })).toMatch(/owners or finalizers/);
    expect(await outcome(watcher.delete(manifest(Namespace, 'tenants'), dryRun))).toMatch(
      /never a root/,
    );
  });

  test('it mints no token, even inside a tree', async ({ expect }) => {
    await grow('tenants', 'mint');
    await sandbox.plane.serviceAccount('mint', 'it');
    const path = '/api/v1/namespaces/mint/serviceaccounts/it/token';
    expect(await outcome(watcher.request({ method: 'POST', path, body: {} }))).toMatch(
      /403.*tokens/,
    );
    const secret = manifest(Secret, 'mint/token', {
      type: 'kubernetes.io/service-account-token',
      metadata: { annotations: { 'kubernetes.io/service-account.name': 'it' } },
    });
    expect(await outcome(watcher.create(secret))).toMatch(/403.*tokens/);
  });

  test('it cannot point its webhooks outside the trees', async ({ expect }) => {
    const rule = {
      apiGroups: [''],
      apiVersions: ['*'],
      operations: ['CREATE'],
      resources: ['secrets'],
      scope: 'Namespaced',
    };
    for (const webhook of [
      { name: 'objects.hierarchy.coppice.dev', namespaceSelector: null },
      { name: 'objects.hierarchy.coppice.dev', rules: [{ ...rule, scope: '*' }] },
      { name: 'anchors.hierarchy.coppice.dev', rules: [rule] },
      { name: 'anchors.hierarchy.coppice.dev', clientConfig: { url: 'https://127.0.0.1:1/' } },
    ]) {
      const target = manifest(ValidatingWebhookConfiguration, 'coppice-hierarchy');
      const request = watcher.patch(
        target,
        { webhooks: [webhook] },
        { type: 'strategic', ...dryRun },
      );
      expect(await outcome(request)).toMatch(/403.*changes only caBundle/);
    }
    const widened = watcher.patch(
      manifest(MutatingWebhookConfiguration, 'coppice-hierarchy'),
      { webhooks: [{ name: 'finalizers.hierarchy.coppice.dev', rules: [rule] }] },
      { type: 'strategic', ...dryRun },
    );
    expect(await outcome(widened)).toMatch(/403.*changes only caBundle/);
  });
}
