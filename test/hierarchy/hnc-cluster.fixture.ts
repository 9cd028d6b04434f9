import {
  ClusterRoleBinding,
  ConfigMap,
  CustomResourceDefinition,
  Namespace,
  Role,
  RoleBinding,
} from 'coppice/kube';
import { HierarchyConfiguration, HNCConfiguration, SubnamespaceAnchor } from 'coppice/tenancy';
import { until, type ControlPlane } from 'coppice/testing';
import {
  depth,
  grant,
  included,
  inheritedFrom,
  manifest,
  subnamespaceOf,
} from './cluster.fixture.ts';

/** Each namespace's ancestors, its parent first. `whole` is a full namespace. */
export const hncTree: Record<string, string[]> = {
  org: [],
  team: ['org'],
  app: ['team', 'org'],
  whole: ['org'],
};

/** The parents of HNC's subnamespaces that are in no tree when `org` is the only root. */
export const hncLeftOut = {
  'full-of-default': 'default',
  'kube-addons': 'bystander',
  unlisted: 'bystander',
};

/** Fills an empty cluster with what an HNC that has been switched off leaves behind. */
export async function shapeAsHnc({ client }: ControlPlane) {
  const create = (...args: Parameters<typeof manifest>) =>
    until(`${args[1]} to be created`, () =>
      client.create(manifest(...args), { fieldManager: 'manager' }),
    );
  for (const { kind } of [SubnamespaceAnchor, HierarchyConfiguration, HNCConfiguration]) {
    const plural = `${kind.toLowerCase()}s`;
    const schema = {
      openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
    };
    const scope = kind === HNCConfiguration.kind ? 'Cluster' : 'Namespaced';
    const versions = [{ name: 'v1alpha2', served: true, storage: true, schema }];
    await create(CustomResourceDefinition, `${plural}.hnc.x-k8s.io`, {
      spec: { group: 'hnc.x-k8s.io', scope, names: { kind, plural }, versions },
    });
  }
  await create(HNCConfiguration, 'config', {
    spec: { resources: [{ resource: 'configmaps', mode: 'Propagate' }] },
  });

  for (const [name, ancestors] of Object.entries(hncTree)) {
    const [parent] = ancestors;
    const isSub = parent !== undefined && name !== 'whole';
    const labels = Object.fromEntries(
      [name, ...ancestors].map((it, index) => [depth(it), `${index}`]),
    );
    await create(Namespace, name, {
      metadata: {
        labels: { ...labels, [included]: 'true' },
        annotations: isSub ? { [subnamespaceOf]: parent } : {},
      },
    });
    const children = Object.keys(hncTree).filter((it) => hncTree[it]?.[0] === name);
    await create(HierarchyConfiguration, `${name}/hierarchy`, {
      metadata: { finalizers: children.length > 0 ? ['hnc.x-k8s.io/hasSubnamespace'] : undefined },
      spec: { parent },
      status: children.length > 0 ? { children } : {},
    });
    if (isSub) {
      await create(SubnamespaceAnchor, `${parent}/${name}`, {
        metadata: { finalizers: ['hnc.x-k8s.io'] },
        status: { status: 'Ok' },
      });
    }
    const metadata = parent
      ? { labels: { [inheritedFrom]: 'org', 'app.kubernetes.io/managed-by': 'hnc.x-k8s.io' } }
      : { annotations: { 'propagate.hnc.x-k8s.io/treeSelect': 'org' } };
    await create(Role, `${name}/old`, {
      metadata,
      rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }],
    });
    await create(RoleBinding, `${name}/old`, { metadata, ...grant('view', 'x') });
    await create(ConfigMap, `${name}/old`, { metadata, data: { a: '1' } });
  }

  // HNC marks every namespace that it does not exclude, whether or not it is in one of our trees.
  const labels = { [depth('bystander')]: '0', [included]: 'true' };
  await create(Namespace, 'bystander', { metadata: { labels } });
  for (const [name, parent] of Object.entries(hncLeftOut)) {
    const labels = { [depth(name)]: '0', [depth(parent)]: '1', [included]: 'true' };
    const annotations = { [subnamespaceOf]: parent };
    await create(Namespace, name, { metadata: { labels, annotations } });
    await create(HierarchyConfiguration, `${name}/hierarchy`, { spec: { parent } });
  }
  const subjects = [{ kind: 'ServiceAccount', namespace: 'powerful', name: 'x' }];
  await create(ClusterRoleBinding, 'powerful', { ...grant('view', ''), subjects });
  for (const name of ['powerful', 'kube-system']) await create(SubnamespaceAnchor, `org/${name}`);
}
