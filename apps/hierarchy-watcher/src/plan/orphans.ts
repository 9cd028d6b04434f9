import type { Forest } from './forest.ts';

/** Whether a member's own parent is gone, outside the trees, or below it in a cycle. */
function isCutOff(forest: Forest, name: string): boolean {
  return forest.parentOf(name) !== undefined && forest.ancestryOf(name).brokenLink?.at === name;
}

/** Whether a living member is cut off, or is a subnamespace with no anchor. */
export function isOrphan(forest: Forest, name: string): boolean {
  if (!forest.has(name) || forest.isTerminating(name)) return false;
  return (forest.ownerOf(name) !== undefined && !forest.anchorOf(name)) || isCutOff(forest, name);
}

/**
 * The living members that are cut off and had `ancestor`, which may be gone, above them. Sorted. Given
 * all the `orphans` of the cluster, it searches those if they are fewer than the ancestor's namespaces.
 */
function cutOffFrom(forest: Forest, ancestor: string, orphans?: ReadonlySet<string>): string[] {
  const { records } = forest;
  const labelled =
    orphans && orphans.size < records.countLabelled(ancestor)
      ? [...orphans].filter((name) => forest.formerAncestorsOf(name).includes(ancestor))
      : records.labelledWith(ancestor).filter((name) => name !== ancestor);
  // A large tree has far fewer parents than namespaces, and almost all of them are in order.
  return [...Map.groupBy(labelled, (name) => forest.parentOf(name))]
    .filter(
      ([parent]) => parent !== undefined && (!forest.has(parent) || isInCycle(forest, parent)),
    )
    .flatMap(([, names]) => names)
    .filter((name) => forest.has(name) && !forest.isTerminating(name) && isCutOff(forest, name))
    .sort();
}

/** The cut-off members whose nearest remaining ancestor is `name`. Its hierarchy lists them. */
export function orphansListedIn(
  forest: Forest,
  name: string,
  orphans?: ReadonlySet<string>,
): string[] {
  const remains = (it: string) =>
    forest.has(it) && !forest.isTerminating(it) && !isInCycle(forest, it);
  return cutOffFrom(forest, name, orphans).filter(
    (it) => forest.lineageOf(it).find(remains) === name,
  );
}

/** The living members that would go under, or have the tree label of, a new namespace `name`. */
export function orphansNaming(forest: Forest, name: string): string[] {
  return [...new Set([...forest.livingChildrenOf(name), ...cutOffFrom(forest, name)])];
}

function isInCycle(forest: Forest, name: string): boolean {
  const { brokenLink } = forest.ancestryOf(name);
  return brokenLink?.reason === 'InCycle' && brokenLink.at === name;
}
