import type { SubnamespaceAnchor } from 'coppice/tenancy';
import { anotherName } from './anchor.ts';
import type { Forest } from './forest.ts';
import type { ObjectSummary } from './summary.ts';

/**
 * Why an anchor may not create its namespace, given the RoleBindings that name a service account in
 * it. Whoever gets the namespace can make that account, so only its own tenant's bindings are safe.
 */
export function reservedNameRefusal(
  forest: Forest,
  { metadata: { name, namespace: parent = '' } }: SubnamespaceAnchor,
  bindings: readonly ObjectSummary[],
): string | undefined {
  const tenant = forest.isRoot(parent) ? name : forest.tenantOf(parent);
  const { metadata } =
    bindings.find(({ metadata: { namespace = '' } }) => forest.tenantOf(namespace) !== tenant) ??
    {};
  return (
    metadata &&
    `the RoleBinding ${JSON.stringify(metadata.name)} in "${metadata.namespace ?? ''}" has a subject in "${name}", whose rights would come with that namespace; ${anotherName}`
  );
}
