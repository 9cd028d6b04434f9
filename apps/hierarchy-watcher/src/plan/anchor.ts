import { isDnsLabel } from 'coppice/kube';
import { hnc, type SubnamespaceAnchor } from 'coppice/tenancy';
import type { Forest } from './forest.ts';
import { exceededLimit } from './limits.ts';
import { shortList } from './short-list.ts';

/** How an anchor relates to the namespace of its name. */
export type AnchorState =
  | { state: 'Bound' | 'Missing'; why?: undefined }
  | { state: 'Conflict' | 'Forbidden'; why: string };

/** Judges an anchor by the namespaces that exist, never by its own status. */
export function anchorStateOf(
  forest: Forest,
  anchor: SubnamespaceAnchor,
  pendingParents: readonly string[] = [],
): AnchorState {
  const { name, namespace: parent = '' } = anchor.metadata;
  const { records, settings } = forest;
  const forbidden = (why: string) => ({ state: 'Forbidden' as const, why });
  if (!isDnsLabel(name)) {
    return forbidden(
      `${JSON.stringify(name)} is not a valid namespace name; use up to 63 lower-case letters, digits and hyphens`,
    );
  }
  if (settings.isExcluded(name)) {
    return forbidden(`the name "${name}" is excluded from the trees; choose another`);
  }
  if (records.namespace(name)) {
    if (forest.ownerOf(name) !== parent) {
      const why = `the namespace "${name}" already exists; choose another name, or convert it with the annotation ${hnc.annotations.subnamespaceOf}=${parent}`;
      return { state: 'Conflict', why };
    }
    if (forest.has(name)) return { state: 'Bound' };
    return forbidden(`"${name}" is outside the trees; have it added to hierarchy.adopt first`);
  }
  if (settings.roots.includes(name)) {
    return forbidden(`the name "${name}" is that of a root; choose another`);
  }
  const binding = records.bindingWithSubjectIn(name);
  if (binding !== undefined) {
    return forbidden(
      `the ClusterRoleBinding ${JSON.stringify(binding)} has a subject in "${name}", whose rights would come with that namespace; choose another name`,
    );
  }
  const limit = exceededLimit(forest, { parent, count: 1, levels: 1, pendingParents });
  return limit ? forbidden(limit) : { state: 'Missing' };
}

/**
 * Orphans go under whichever namespace takes their parent's name. Admission asks their admins when
 * an anchor is created, so one that has been waiting since before they were orphaned was never asked.
 */
export function orphanRefusal(
  forest: Forest,
  { metadata }: SubnamespaceAnchor,
): string | undefined {
  const unasked = forest.childrenOf(metadata.name).filter((orphan) => {
    const { conditions = [] } = forest.records.hierarchy(orphan)?.status ?? {};
    const since = conditions.find(({ reason }) => reason === 'ParentMissing')?.lastTransitionTime;
    const isAsked = since !== undefined && since <= (metadata.creationTimestamp ?? '');
    return !isAsked && !forest.isTerminating(orphan);
  });
  if (unasked.length === 0) return undefined;
  return `the former "${metadata.name}" has left children (${shortList(unasked)}); have an admin of theirs create this anchor again`;
}

/** Why deleting a bound anchor must not delete its namespace, if it must not. */
export function cascadeRefusal(forest: Forest, name: string): string | undefined {
  const parent = forest.ownerOf(name) ?? '';
  if (forest.isTerminating(parent) && !forest.allowsCascade(parent)) {
    return `its parent "${parent}" was deleted without allowCascadingDeletion`;
  }
  if (forest.allowsCascade(name)) return undefined;
  const children = forest.childrenOf(name).filter((child) => !forest.isTerminating(child));
  if (children.length === 0) return undefined;
  return `it has children (${shortList(children)}); remove them first, or set allowCascadingDeletion on it or an ancestor`;
}

/** The next step for an anchor that is being deleted and still has its finalizer. */
export function planRemoval(
  forest: Forest,
  anchor: SubnamespaceAnchor,
): 'delete-namespace' | 'wait' | 'release' {
  const { name } = anchor.metadata;
  const isOwned = anchorStateOf(forest, anchor).state === 'Bound';
  if (!isOwned || forest.settings.roots.includes(name)) return 'release';
  if (forest.isTerminating(name)) return 'wait';
  const isUnsafe = forest.records.isHierarchyCrdDeleted() || cascadeRefusal(forest, name);
  return isUnsafe ? 'release' : 'delete-namespace';
}
