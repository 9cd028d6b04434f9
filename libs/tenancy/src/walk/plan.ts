import {
  ancestorsOf,
  tenancyOf,
  treeOf,
  type Tree,
  type TreeLinks,
  type TreeNode,
  type TreeNodeInput,
} from '../tree/index.ts';

/** What was last read of one namespace. What has never been read is left out. */
export interface ObservedNamespace {
  /** A namespace with no HierarchyConfiguration has no parent and no children. */
  readonly hierarchy?: { readonly parent?: string; readonly children: readonly string[] };
  readonly namespace?: {
    readonly uid?: string;
    readonly terminating: boolean;
    /** By its tree labels. */
    readonly ancestors: readonly string[];
  };
  /** Its deletion was seen. */
  readonly gone?: boolean;
  /** The last read of the Namespace got 403. */
  readonly refused?: boolean;
  /** It has been forbidden to us for so long that we no longer expect to see what becomes of it. */
  readonly lost?: boolean;
}

export interface WalkState {
  roots: readonly string[];
  previous: Tree;
  /** Raising it moves on to others of the children that there is no room to try. */
  round?: number;
  observationOf: (name: string) => ObservedNamespace | undefined;
}

export interface WalkPlan {
  tree: Tree;
  /** The roots, the members, and the listed children that are being tried. */
  watched: Set<string>;
  /** How many listed children are not being tried. */
  untried: number;
}

/** A tenant can list any names as its children, and each that is tried costs requests. */
export const triedPerTenant = 128;

/**
 * Decides what the tree is. A namespace joins when it and a member name each other, since a tenant
 * can write either side alone. It does not leave merely because they stop doing so: that also
 * happens halfway through a move, and at the start of a deletion. Nor does it leave while it names
 * the same parent: a starting HNC cuts both `status.children` and the tree labels short.
 */
export function planWalk(state: WalkState): WalkPlan {
  const { roots, previous, observationOf } = state;
  const tree = new Map<string, TreeNodeInput>();

  const descendFrom = (top: TreeNodeInput) => {
    const members = [top];
    tree.set(top.name, top);
    for (const { name: parent } of members) {
      const listed = observationOf(parent)?.hierarchy?.children ?? [];
      const former = [...previous.childrenOf(parent)].filter((it) => isStillReadable(it, state));
      for (const name of [...listed, ...former]) {
        const observed = observationOf(name);
        if (observed?.hierarchy?.parent !== parent || !isPresent(observed)) continue;
        if (tree.has(name) || roots.includes(name)) continue;
        const node = nodeOf({ name, parent }, observed);
        tree.set(name, node);
        members.push(node);
      }
    }
  };

  for (const name of roots) {
    const observed = observationOf(name);
    if (observed?.hierarchy && isPresent(observed)) descendFrom(nodeOf({ name }, observed));
  }
  const depthOf = ({ name }: TreeNode) => ancestorsOf(previous, name).length;
  const unlinked = [...previous.values()].filter(({ name }) => !tree.has(name));
  for (const node of unlinked.sort((a, b) => depthOf(a) - depthOf(b))) {
    if (tree.has(node.name) || !keepsItsPlace(node, tree, state)) continue;
    descendFrom(nodeOf(node, observationOf(node.name) ?? {}));
  }
  const result = withTenancy(tree, state);
  return { tree: result, ...chooseWatches(result, state) };
}

/** A namespace that outlasts its parent keeps the root and the tenant that it had. */
function withTenancy(nodes: ReadonlyMap<string, TreeNodeInput>, state: WalkState): Tree {
  const links: Omit<TreeLinks, 'childrenOf'> = {
    has: (name) => nodes.has(name),
    parentOf: (name) => nodes.get(name)?.parent,
    isRoot: (name) => state.roots.includes(name),
    formerAncestorsOf(name) {
      const { root, tenant = name } = state.previous.get(name) ?? {};
      return root ? [tenant, root] : (state.observationOf(name)?.namespace?.ancestors ?? []);
    },
  };
  return treeOf(nodes.values().map((node) => ({ ...node, ...tenancyOf(links, node.name) })));
}

function chooseWatches(tree: Tree, { roots, round = 0, observationOf }: WalkState) {
  const listed = new Map<string, Set<string>>();
  for (const { name: parent, tenant } of tree.values()) {
    const names =
      observationOf(parent)?.hierarchy?.children.filter((name) => !tree.has(name)) ?? [];
    if (names.length === 0) continue;
    const all = listed.get(tenant) ?? new Set();
    for (const name of names) all.add(name);
    listed.set(tenant, all);
  }
  const watched = new Set([...roots, ...tree.keys()]);
  let untried = 0;
  for (const names of listed.values()) {
    const start = (round % Math.ceil(names.size / triedPerTenant)) * triedPerTenant;
    const tried = [...names, ...names.values().take(start)].slice(start, start + triedPerTenant);
    for (const name of tried) watched.add(name);
    untried += names.size - tried.length;
  }
  return { watched, untried };
}

function isPresent({ namespace, gone, lost }: ObservedNamespace): boolean {
  return namespace !== undefined && !gone && !lost;
}

/** Whether what is read under a member's name is current, and is of the same namespace. */
function isStillReadable(name: string, { previous, observationOf }: WalkState): boolean {
  const { namespace, refused } = observationOf(name) ?? {};
  return !refused && namespace?.uid === previous.get(name)?.uid;
}

/** Whether a member that no parent lists just now keeps its place. */
function keepsItsPlace(
  node: TreeNode,
  tree: ReadonlyMap<string, unknown>,
  { roots, observationOf }: WalkState,
): boolean {
  const { namespace, hierarchy, gone, lost, refused } = observationOf(node.name) ?? {};
  if (gone || lost) return false;
  if (namespace) {
    if (namespace.uid !== node.uid) return false;
    // Until its own parent has been read, short labels may only mean that HNC is starting.
    if (!hierarchy && !refused && tree.has(node.parent ?? '')) return true;
    const line = [node.name, ...namespace.ancestors];
    return namespace.terminating || line.some((name) => roots.includes(name));
  }
  // It comes from an earlier walk, and has not been read since.
  if (node.terminating || !refused) return true;
  if (node.parent === undefined) return roots.includes(node.name);
  const siblings = observationOf(node.parent)?.hierarchy?.children;
  return tree.has(node.parent) && (siblings?.includes(node.name) ?? true);
}

function nodeOf(node: TreeNodeInput, { namespace }: ObservedNamespace): TreeNodeInput {
  const { uid, terminating } = namespace ?? node;
  const { name, parent } = node;
  return {
    name,
    ...(uid && { uid }),
    ...(parent && { parent }),
    ...(terminating && { terminating }),
  };
}
