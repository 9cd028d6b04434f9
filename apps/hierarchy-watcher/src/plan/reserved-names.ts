import type { SubnamespaceAnchor } from 'coppice/tenancy';
import { anotherName } from './anchor.ts';
import { selects } from './copies.ts';
import type { Forest } from './forest.ts';
import { planSubnamespace } from './namespace-metadata.ts';
import { isSource, type ObjectSummary } from './summary.ts';

/**
 * Why an anchor may not create its namespace, given the RoleBindings that name a service account in
 * it. Whoever gets the namespace can make that account, so only its own tenant's bindings are safe.
 */
export function reservedNameRefusal(
  forest: Forest,
  { metadata: { name, namespace: parent = '' } }: SubnamespaceAnchor,
  bindings: readonly ObjectSummary[],
): string | undefined {
  const tenant = forest.tenantBelow(parent) ?? name;
  const { metadata } =
    bindings.find(({ metadata: { namespace = '' } }) => forest.tenantOf(namespace) !== tenant) ??
    {};
  return (
    metadata &&
    `the RoleBinding ${JSON.stringify(metadata.name)} in "${metadata.namespace ?? ''}" has a subject in "${name}", whose rights would come with that namespace; ${anotherName}`
  );
}

/** Whether one of `objects` would reach an anchor's namespace, or pass it by, only for its name. */
export function isSingledOut(
  forest: Forest,
  { metadata: { name, namespace: parent = '' } }: SubnamespaceAnchor,
  objects: readonly ObjectSummary[],
): boolean {
  const sources = objects.filter(isSource).filter(({ source }) => source.isExplicit);
  if (sources.length === 0) return false;
  const destinationNamed = (it: string) => {
    const { labels } = planSubnamespace(forest, it, parent).metadata;
    return { mode: 'Propagate', labels: { ...labels, 'kubernetes.io/metadata.name': it } } as const;
  };
  // No selector can mention this name, which is not a valid one.
  const [named, other] = [destinationNamed(name), destinationNamed('-')];
  return sources.some((source) => selects(source, named) !== selects(source, other));
}
