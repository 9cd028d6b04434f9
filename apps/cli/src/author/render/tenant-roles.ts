import { ClusterRole, type CustomResourceDefinition } from 'coppice/kube';

const read = ['get', 'list', 'watch'];
const write = ['create', 'update', 'patch', 'delete', 'deletecollection'];

/**
 * The ClusterRoles that add the operator's namespaced kinds to `view`, `edit` and `admin`. They give
 * no right on a cluster-scoped kind, no way to write a status, and no way around a webhook on one of
 * the `admitted` resources. `notes` says what they leave out for that.
 */
export function renderTenantRoles(
  name: string,
  crds: readonly CustomResourceDefinition[],
  admitted: readonly string[],
): { roles: ClusterRole[]; notes: string[] } {
  const view = [];
  const edit = [];
  const notes = [];
  for (const { metadata, spec } of crds.filter(({ spec }) => spec.scope === 'Namespaced')) {
    const rule = (suffix: string, verbs: string[]) => ({
      apiGroups: [spec.group],
      resources: [spec.names.plural + suffix],
      verbs,
    });
    view.push(rule('', read));
    const statusIsOpen = spec.versions.some(
      ({ schema, subresources }) =>
        schema?.openAPIV3Schema?.properties?.status && !subresources?.status,
    );
    if (statusIsOpen) {
      notes.push(`Tenants can only read ${metadata.name}, since its status is no subresource.`);
      continue;
    }
    edit.push(rule('', [...read, ...write]));
    if (!spec.versions.some(({ subresources }) => subresources?.scale)) continue;
    if (admitted.includes(metadata.name)) {
      notes.push(`Tenants cannot use the scale of ${metadata.name}, which skips its webhooks.`);
    } else edit.push(rule('/scale', ['get', 'update', 'patch']));
  }
  const role = (into: string[], rules: ClusterRole['rules']): ClusterRole => {
    const labels = Object.fromEntries(
      into.map((builtin) => [`rbac.authorization.k8s.io/aggregate-to-${builtin}`, 'true']),
    );
    return { ...ClusterRole, metadata: { name: [name, into[0]].join('.'), labels }, rules };
  };
  const roles = [role(['view'], view), role(['edit', 'admin'], edit)];
  return { roles: roles.filter(({ rules }) => rules?.length), notes };
}
