import {
  ConfigMap,
  CustomResourceDefinition,
  Deployment,
  LimitRange,
  Namespace,
  RoleBinding,
  Secret,
} from 'coppice/kube';
import { HierarchyConfiguration, HNCConfiguration } from 'coppice/tenancy';
import { until } from 'coppice/testing';
import {
  depth,
  grant,
  included,
  inheritedFrom,
  manifest,
  subnamespaceOf,
} from '../hierarchy/cluster.fixture.ts';
import { shapeAsHnc } from '../hierarchy/hnc-cluster.fixture.ts';

const hncArgs = [
  '--excluded-namespace=kube-system',
  '--excluded-namespace=$(MONITORING)',
  '--included-namespace-regex=[a-z-]+',
  '--nopropagation-label=cattle.io/creator=norman',
  '--nopropagation-label=local=yes',
  ...['-unpropagated-label', 'private'],
  '--unpropagated-annotation=example.com/private',
  '--managed-namespace-label=tier',
  '--managed-namespace-annotation=example\\.com/.*',
];

const Quota = { apiVersion: 'hnc.x-k8s.io/v1alpha2', kind: 'HierarchicalResourceQuota' };

/** HNC's tree `org`, and one of each thing that a takeover can change. */
export async function shapeWithSurprises(plane) {
  await shapeAsHnc(plane);
  const { client } = plane;
  const create = (...args) => client.create(manifest(...args));
  const copied = (origin) => ({ labels: { [inheritedFrom]: origin } });

  async function addNamespace(line) {
    const [name, parent] = line;
    const depths = Object.fromEntries(line.map((it, index) => [depth(it), `${index}`]));
    await create(Namespace, name, {
      metadata: {
        labels: { ...depths, [included]: 'true' },
        annotations: parent && { [subnamespaceOf]: parent },
      },
    });
  }
  await addNamespace(['kube-tools', 'org']);
  await addNamespace(['below-tools', 'kube-tools', 'org']);

  await create(Namespace, 'hnc-system');
  for (const [name, args] of [
    ['hnc-controller-manager', hncArgs],
    ['hnc-controller-manager-ha', ['--webhooks-only']],
  ]) {
    const env = [{ name: 'MONITORING', value: 'monitoring' }];
    const containers = [{ name: 'manager', image: 'localhost/hnc-manager:v1.1.0', args, env }];
    const template = { metadata: { labels: { name } }, spec: { containers } };
    const spec = { replicas: 0, selector: { matchLabels: { name } }, template };
    await create(Deployment, `hnc-system/${name}`, { spec });
  }

  const resources = ['configmaps', 'secrets', 'limitrange'].map((resource) => ({ resource }));
  await client.patch(manifest(HNCConfiguration, 'config'), { spec: { resources } });
  await client.patch(manifest(HierarchyConfiguration, 'whole/hierarchy'), {
    spec: { labels: [{ key: 'tier', value: 'gold' }] },
  });
  await client.patch(manifest(Namespace, 'team'), { metadata: { labels: { owner: 'ann' } } });
  await create(Secret, 'team/local', { metadata: { labels: { local: 'yes' } } });
  await create(RoleBinding, 'app/stale', { metadata: copied('team'), ...grant('admin', 'left') });
  await create(ConfigMap, 'team/uncopied');
  await create(ConfigMap, 'team/settings');
  await create(ConfigMap, 'app/settings');
  await create(LimitRange, 'team/held', { metadata: { finalizers: ['example.com/held'] } });

  const schema = { openAPIV3Schema: { type: 'object' } };
  await create(CustomResourceDefinition, 'hierarchicalresourcequotas.hnc.x-k8s.io', {
    spec: {
      group: 'hnc.x-k8s.io',
      scope: 'Namespaced',
      names: { kind: Quota.kind, plural: 'hierarchicalresourcequotas' },
      versions: [{ name: 'v1alpha2', served: true, storage: true, schema }],
    },
  });
  await until('the quota', () => create(Quota, 'team/budget'));
}
