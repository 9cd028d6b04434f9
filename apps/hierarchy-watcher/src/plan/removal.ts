import { shortList } from '#base';
import type { SubnamespaceAnchor } from 'coppice/tenancy';
import { anchorStateOf } from './anchor.ts';
import type { Forest } from './forest.ts';
import { isOrphan, orphansListedIn } from './orphans.ts';

/** What is done about an anchor that is being deleted and still has its finalizer. */
export type RemovalStep =
  | 'delete-namespace'
  /** The namespace is terminating, and the anchor goes after it. */
  | 'wait'
  /** The namespace may not be deleted. Its anchor stays too, so that it is no orphan. */
  | 'keep'
  /** The anchor goes, and nothing else does. */
  | 'release';

export function planRemoval(forest: Forest, anchor: SubnamespaceAnchor): RemovalStep {
  const { name, namespace: parent = '' } = anchor.metadata;
  const isOwned = anchorStateOf(forest, anchor).state === 'Bound';
  if (!isOwned || forest.isRoot(name)) return 'release';
  if (forest.isTerminating(name)) return 'wait';
  if (forest.records.isHierarchyCrdDeleted()) return 'release';
  if (!cascadeRefusal(forest, name)) return 'delete-namespace';
  return forest.isTerminating(parent) ? 'release' : 'keep';
}

/**
 * Whether a cascade has reached an anchor's namespace, even if the anchor is not deleted yet. Kubernetes
 * deletes the anchors in a terminating namespace only after its Pods, which a tenant can keep for ever.
 */
export function goesWithParent(forest: Forest, anchor: SubnamespaceAnchor): boolean {
  const { namespace: parent = '' } = anchor.metadata;
  return forest.isTerminating(parent) && planRemoval(forest, anchor) === 'delete-namespace';
}

/** Why deleting a bound anchor must not delete its namespace, if it must not. */
export function cascadeRefusal(forest: Forest, name: string): string | undefined {
  const parent = forest.ownerOf(name) ?? '';
  if (forest.isTerminating(parent)) {
    if (isCascading(forest, parent)) return undefined;
    return `its parent "${parent}" was deleted without allowCascadingDeletion`;
  }
  if (forest.allowsCascade(name)) return undefined;
  const children = childrenAndOrphansOf(forest, name);
  const below = children.length > 0 ? children : subnamespacesBelow(forest, name);
  if (below.length === 0) return undefined;
  return `it has children (${shortList(below)}); remove them first, or set allowCascadingDeletion on it or an ancestor`;
}

/** The living subnamespaces that a cascade from `name` would delete, orphans included. Deepest first. */
function subnamespacesBelow(forest: Forest, name: string): string[] {
  return pathsDownFrom(forest, name).map(([it]) => it);
}

/** Those of them that no chain of anchors leads to, so that only the watcher can delete them. */
export function unanchoredBelow(forest: Forest, name: string): string[] {
  return pathsDownFrom(forest, name)
    .filter((path) => path.some((it) => isOrphan(forest, it)))
    .map(([it]) => it);
}

/** The full namespaces that a cascade from `name` would leave with no parent. */
export function fullChildrenBelow(forest: Forest, name: string): string[] {
  return [name, ...subnamespacesBelow(forest, name)]
    .flatMap((it) => forest.childrenOf(it))
    .filter((it) => forest.ownerOf(it) === undefined && !forest.isTerminating(it));
}

/** Why a tenant may not delete `name`, if that would orphan full namespaces. A root's admin may. */
export function orphaningRefusal(forest: Forest, name: string): string | undefined {
  const orphans = fullChildrenBelow(forest, name);
  if (orphans.length === 0 || forest.isRoot(forest.ownerOf(name) ?? '')) return undefined;
  return `full namespaces (${shortList(orphans)}) would be left with no parent; give them another first`;
}

/** Whether a namespace is being deleted, or is a subnamespace of one that is, at any depth. */
export function isAboutToGo(forest: Forest, name: string): boolean {
  const { line } = forest.ancestryOf(name);
  const last = line.find((it) => forest.isBeingDeleted(it) || forest.ownerOf(it) === undefined);
  return last !== undefined && forest.isBeingDeleted(last);
}

/** The deletions at or below `name` that have begun, and would stop half-way in the forest `after`. */
export function interruptedDeletions(before: Forest, after: Forest, name: string): string[] {
  return before.subtreeOf(name).filter((it) => {
    if (!before.isBeingDeleted(it) || !before.allowsCascade(it) || after.allowsCascade(it)) {
      return false;
    }
    if (!before.isTerminating(it)) return cascadeRefusal(after, it) !== undefined;
    return !isCascading(after, it) && subnamespacesBelow(before, it).length > 0;
  });
}

/**
 * Whether the subnamespaces of a terminating namespace go with it. If the cascade began at an anchor,
 * that was decided then, and consent is not asked for again: a tenant could have withdrawn it.
 */
function isCascading(forest: Forest, name: string): boolean {
  if (forest.allowsCascade(name)) return true;
  const [, ...ancestors] = forest.ancestryOf(name).line;
  let anchor = forest.anchorOf(name);
  for (const it of ancestors) {
    if (!anchor) return false;
    if (!forest.isTerminating(it)) return anchor.metadata.deletionTimestamp !== undefined;
    anchor = forest.anchorOf(it);
  }
  return false;
}

function childrenAndOrphansOf(forest: Forest, name: string): string[] {
  return [...forest.livingChildrenOf(name), ...orphansListedIn(forest, name)];
}

/** For each subnamespace that a cascade deletes: itself, and the namespaces between it and `top`. */
function pathsDownFrom(forest: Forest, top: string): [string, ...string[]][] {
  const createdAt = (it: string) => forest.records.namespace(it)?.metadata.creationTimestamp ?? '';
  return [...new Set([...forest.subtreeOf(top), ...forest.records.labelledWith(top)])]
    .filter((name) => name !== top && forest.has(name) && !forest.isTerminating(name))
    .flatMap((name): [string, ...string[]][] => {
      const lineage = forest.lineageOf(name);
      if (!lineage.includes(top)) return [];
      // An orphan's labels may name an earlier namespace of the same name.
      if (!forest.ancestryOf(name).line.includes(top) && createdAt(name) < createdAt(top))
        return [];
      return [[name, ...lineage.slice(0, lineage.indexOf(top))]];
    })
    .filter((path) => path.every((it) => !forest.records.namespace(it) || forest.ownerOf(it)))
    .sort((a, b) => b.length - a.length);
}
