import type { ClusterRoleBinding } from 'coppice/kube';

/** The namespaces whose service accounts a binding names, in any of the three spellings. */
export function subjectNamespacesOf({ subjects = [] }: ClusterRoleBinding): string[] {
  return subjects.flatMap(({ kind, name, namespace }) => {
    if (kind === 'ServiceAccount') return namespace ?? [];
    return /^system:serviceaccounts?:([^:]+)/.exec(name)?.[1] ?? [];
  });
}
