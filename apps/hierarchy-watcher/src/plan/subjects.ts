import { isDnsLabel, type KubeObject, type RoleBinding } from 'coppice/kube';

/** The namespaces whose service accounts a binding names, in any of the three spellings. */
export function subjectNamespacesOf(binding: KubeObject): string[] {
  const { subjects = [] } = binding as Pick<RoleBinding, 'subjects'>;
  return (Array.isArray(subjects) ? subjects : [])
    .flatMap(({ kind, name, namespace }) => {
      if (kind === 'ServiceAccount') return namespace ?? [];
      return /^system:serviceaccounts?:([^:]+)/.exec(name)?.[1] ?? [];
    })
    .filter(isDnsLabel);
}
