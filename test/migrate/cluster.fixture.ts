import {
  ConfigMap,
  CustomResourceDefinition,
  Deployment,
  LimitRange,
  Namespace,
  ResourceQuota,
  RoleBinding,
  Secret,
  Service,
} from 'coppice/kube';
import {
  HierarchicalResourceQuota,
  HierarchyConfiguration,
  HNCConfiguration,
} from 'coppice/tenancy';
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
    await create(HierarchyConfiguration, `${name}/hierarchy`, { spec: { parent } });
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

  await leaveHncBudget(client, 'team', ['team', 'app']);
}

/** HNC's CRD, a limit of 3 Services and a Service and its ResourceQuota in each of `namespaces`. */
export async function leaveHncBudget(client, holder, namespaces) {
  const create = (...args) => client.create(manifest(...args), { fieldManager: 'manager' });
  const schema = {
    openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
  };
  await create(CustomResourceDefinition, 'hierarchicalresourcequotas.hnc.x-k8s.io', {
    spec: {
      group: 'hnc.x-k8s.io',
      scope: 'Namespaced',
      names: { kind: HierarchicalResourceQuota.kind, plural: 'hierarchicalresourcequotas' },
      versions: [{ name: 'v1alpha2', served: true, storage: true, schema }],
    },
  });
  const hard = { services: '3' };
  await until('the budget', () =>
    create(HierarchicalResourceQuota, `${holder}/budget`, { spec: { hard } }),
  );
  for (const namespace of namespaces) {
    await create(Service, `${namespace}/old`, { spec: { clusterIP: 'None' } });
    await create(ResourceQuota, `${namespace}/hrq.hnc.x-k8s.io`, {
      metadata: {
        labels: { 'hnc.x-k8s.io/hrq': 'true' },
        annotations: { 'propagate.hnc.x-k8s.io/none': 'true' },
      },
      spec: { hard },
    });
  }
}
