/**
 * Who is whose parent, in any number of trees. The links may have gaps and cycles. Every question
 * about ancestors, subtrees, roots and tenants is answered from these, by the functions below.
 */
export interface TreeLinks {
  /** Whether the namespace is in a tree. */
  has(name: string): boolean;
  /** The parent that the namespace names, which may be gone. */
  parentOf(name: string): string | undefined;
  /** The namespaces that name this one as their parent, whether or not it is there. */
  childrenOf(name: string): Iterable<string>;
  /** Whether the namespace's children are tenants. */
  isRoot(name: string): boolean;
  /** For a namespace that is cut off from its parent: the ancestors that it had, nearest first. */
  formerAncestorsOf(name: string): readonly string[];
}

/** The root and the tenant that a namespace belongs to. */
export interface Tenancy {
  /** The nearest root at or above the namespace. Left out if there is none, as in an adopted tree. */
  readonly root?: string;
  /**
   * The root's child that the namespace is, or is below. A root is its own tenant. A tree with no
   * root is one tenant, named after its top.
   */
  readonly tenant: string;
}

/**
 * The ancestors of `name`, its parent first. They end at a missing parent, or at the first namespace
 * that is part of a cycle. The cost is in proportion to the depth.
 */
export function ancestorsOf(tree: Pick<TreeLinks, 'has' | 'parentOf'>, name: string): string[] {
  const line = [name];
  for (let parent = tree.parentOf(name); parent !== undefined; parent = tree.parentOf(parent)) {
    if (line.includes(parent)) return line.slice(1, line.indexOf(parent) + 1);
    if (!tree.has(parent)) break;
    line.push(parent);
  }
  return line.slice(1);
}

/**
 * All that `name` belongs under, nearest first: its ancestors and, if those end at an orphan, the
 * ones that the orphan had. Some of the latter may be gone.
 */
export function lineageOf(tree: Omit<TreeLinks, 'childrenOf' | 'isRoot'>, name: string): string[] {
  const ancestors = ancestorsOf(tree, name);
  const top = ancestors.at(-1) ?? name;
  return tree.parentOf(top) === undefined
    ? ancestors
    : [...ancestors, ...tree.formerAncestorsOf(top)];
}

/**
 * Those of `tops` that are in the tree, and all below them, parents before their children. The cost
 * is in proportion to the result.
 */
export function subtreeOf(tree: TreeLinks, tops: string | readonly string[]): Set<string> {
  const present = [tops].flat().filter((name) => tree.has(name));
  return withDescendants(tree, present);
}

/** `names`, whether or not they are in the tree, and all below them, parents first. */
export function withDescendants(tree: TreeLinks, names: Iterable<string>): Set<string> {
  const found = new Set(names);
  for (const name of found) for (const child of tree.childrenOf(name)) found.add(child);
  return found;
}

/**
 * The root and the tenant of `name`. A namespace that is cut off from its ancestors keeps the ones
 * that it had, and one that is outside the trees is its own tenant.
 */
export function tenancyOf(tree: Omit<TreeLinks, 'childrenOf'>, name: string): Tenancy {
  return tenancyBelow(name, lineageOf(tree, name), (it) => tree.isRoot(it));
}

/** The only rule for "which tenant?". `ancestors` has the parent first. */
export function tenancyBelow(
  name: string,
  ancestors: readonly string[],
  isRoot: (name: string) => boolean,
): Tenancy {
  let tenant = name;
  for (const candidate of [name, ...ancestors]) {
    if (isRoot(candidate)) return { root: candidate, tenant };
    tenant = candidate;
  }
  return { tenant };
}
