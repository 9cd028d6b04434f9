import {
  ConfigMap,
  Namespace,
  ResourceQuota,
  Role,
  RoleBinding,
  type KubeClient,
  type Unstructured,
} from 'coppice/kube';
import {
  HierarchicalResourceQuota,
  HierarchyConfiguration,
  HNCConfiguration,
  SubnamespaceAnchor,
} from 'coppice/tenancy';
import { depth } from '../cluster.fixture.ts';

/** In Velero's order. */
const exportedKinds = [
  Role,
  RoleBinding,
  ConfigMap,
  HierarchicalResourceQuota,
  HierarchyConfiguration,
  ResourceQuota,
  SubnamespaceAnchor,
];

/** All that the server has of the tree at `root`: the configuration, the Namespaces, their objects. */
export async function exportTree(client: KubeClient, root: string): Promise<Unstructured[]> {
  const { items: configurations } = await client.list(HNCConfiguration);
  const { items: namespaces } = await client.list(Namespace, { labelSelector: depth(root) });
  const names = new Set(namespaces.map(({ metadata }) => metadata.name));
  const lists = await Promise.all(exportedKinds.map((kind) => client.list(kind)));
  const inside = lists
    .flatMap(({ items }) => items)
    .filter(
      ({ metadata }) => names.has(metadata.namespace) && metadata.name !== 'kube-root-ca.crt',
    );
  // The counts in its status lag, and are of the whole cluster.
  const settings = configurations.map((it) => ({ ...it, status: undefined }));
  return [...settings, ...namespaces, ...inside];
}

const idOf = ({ kind, metadata }: Unstructured) =>
  `${kind} ${metadata.namespace ?? ''}/${metadata.name}`;

/** An object without what identifies it to one cluster. */
export function portable({ metadata, ...rest }: Unstructured): Unstructured {
  const { name, namespace, labels, annotations, finalizers } = metadata;
  return { ...rest, metadata: { name, namespace, labels, annotations, finalizers } };
}

/** What must be the same after a restore. */
export function comparable(objects: Unstructured[]) {
  return Object.fromEntries(objects.map((object) => [idOf(object), portable(object)]));
}

/** `objects`, with each put off until its Namespace has come, as Kubernetes itself needs. */
export function afterTheirNamespaces(objects: Unstructured[], root: string): Unstructured[] {
  const present = new Set([undefined, root]);
  return objects.flatMap((object, index) => {
    if (!present.has(object.metadata.namespace)) return [];
    const { name } = object.metadata;
    if (object.kind !== 'Namespace' || present.has(name)) return [object];
    present.add(name);
    return [object, ...objects.slice(0, index).filter((it) => it.metadata.namespace === name)];
  });
}
