import { RoleBinding } from 'coppice/kube';
import { hnc } from 'coppice/tenancy';
import type { Forest } from './forest.ts';
import { treeRoleName, watcherName } from '../names.ts';

/** Whether the watcher has work inside a member. An adopted namespace on its own gives it none. */
export function needsAccess(forest: Forest, name: string): boolean {
  return (
    forest.parentOf(name) !== undefined ||
    forest.isRoot(name) ||
    forest.records.anchorsIn(name).length > 0 ||
    // Its orphans hold copies, which must go when their sources do.
    forest.records.countLabelled(name) > 1 ||
    forest.childrenOf(name).length > 0
  );
}

/** The binding that gives the watcher, which lives in `home`, its rights in `namespace`. */
export function accessBinding(namespace: string, ownNamespace: string): RoleBinding {
  const { apiVersion, kind } = RoleBinding;
  return {
    apiVersion,
    kind,
    metadata: {
      name: watcherName,
      namespace,
      labels: { 'app.kubernetes.io/part-of': 'coppice' },
      // Should HNC take the trees back, it must not hand this down.
      annotations: { [hnc.annotations.none]: 'true' },
    },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: treeRoleName },
    subjects: [{ kind: 'ServiceAccount', namespace: ownNamespace, name: watcherName }],
  };
}
