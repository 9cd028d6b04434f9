import {
  ConfigMap,
  Namespace,
  ResourceQuota,
  Role,
  RoleBinding,
  type Unstructured,
} from 'coppice/kube';
import {
  HierarchicalResourceQuota,
  HierarchyConfiguration,
  SubnamespaceAnchor,
} from 'coppice/tenancy';
import { admin, depth } from '../cluster.fixture.ts';

/** In Velero's order. */
export const exportedKinds = [
  Role,
  RoleBinding,
  ConfigMap,
  HierarchicalResourceQuota,
  HierarchyConfiguration,
  ResourceQuota,
  SubnamespaceAnchor,
];

/** The tree at `root` as the server has it: its Namespaces, then their objects by kind. */
export async function exportTree(root: string): Promise<Unstructured[]> {
  const { items: namespaces } = await admin.list(Namespace, { labelSelector: depth(root) });
  const names = new Set(namespaces.map(({ metadata }) => metadata.name));
  const lists = await Promise.all(exportedKinds.map((kind) => admin.list(kind)));
  const inside = lists
    .flatMap(({ items }) => items)
    .filter(
      ({ metadata }) => names.has(metadata.namespace) && metadata.name !== 'kube-root-ca.crt',
    );
  return [...namespaces, ...inside];
}

export const idOf = ({ kind, metadata }: Unstructured) =>
  `${kind} ${metadata.namespace ?? ''}/${metadata.name}`;

/** An object without what identifies it to one cluster. */
export function portable({ metadata, ...rest }: Unstructured): Unstructured {
  const { name, namespace, labels, annotations, finalizers } = metadata;
  return { ...rest, metadata: { name, namespace, labels, annotations, finalizers } };
}

/** What must be the same after a restore. The hashes on a copy depend on the names in it. */
export function comparable(objects: Unstructured[]) {
  const entries = objects.map(portable).map((object) => {
    const { 'coppice.hnc.x-k8s.io/sent': _sent, ...annotations } =
      object.metadata.annotations ?? {};
    return [idOf(object), { ...object, metadata: { ...object.metadata, annotations } }];
  });
  return Object.fromEntries(entries);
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
