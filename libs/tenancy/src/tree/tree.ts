/** One namespace of a tree. */
export interface TreeNode {
  readonly name: string;
  /** The Namespace's uid, which tells a reused name from its former holder. */
  readonly uid?: string;
  /** Left out at the top of a tree. It may name a namespace that is gone. */
  readonly parent?: string;
  /** Set from the start of the namespace's deletion until it is gone. */
  readonly terminating?: boolean;
  /** The Namespace's labels. Left out where the publisher cannot watch them. */
  readonly labels?: Readonly<Record<string, string>>;
}

/** Every namespace that takes part, by name. It may hold many trees. */
export type Tree = ReadonlyMap<string, TreeNode>;

/** The ancestors of `name`, its parent first. The line ends at a missing parent or a cycle. */
export function ancestorsOf(tree: Tree, name: string): string[] {
  const line = new Set([name]);
  let parent = tree.get(name)?.parent;
  while (parent !== undefined && tree.has(parent) && !line.has(parent)) {
    line.add(parent);
    parent = tree.get(parent)?.parent;
  }
  return [...line].slice(1);
}

/** Those of `tops` that are in the tree, and all below them, in one pass over the whole tree. */
export function subtreeOf(tree: Tree, tops: string | readonly string[]): Set<string> {
  const children = Map.groupBy(tree.values(), (node) => node.parent);
  const found = new Set([tops].flat().filter((name) => tree.has(name)));
  for (const name of found) {
    for (const child of children.get(name) ?? []) found.add(child.name);
  }
  return found;
}

/**
 * The child of a root that `name` is, or is below. A root, or a namespace outside the trees, is its
 * own tenant. Below a missing parent, the tenant is the highest namespace left.
 */
export function tenantOf(tree: Tree, name: string): string {
  const line = [name, ...ancestorsOf(tree, name)];
  const top = line.at(-1) ?? name;
  return tree.get(top)?.parent === undefined ? (line.at(-2) ?? name) : top;
}
