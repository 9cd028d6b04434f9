import type { Tree, TreeNode } from '../tree/index.ts';

/** The last that was seen of one namespace. What has never been read is left out. */
export interface Sighting {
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
  /** It has been forbidden to us for so long that we no longer expect to see what becomes of it. */
  readonly lost?: boolean;
}

export interface WalkState {
  roots: readonly string[];
  previous: Tree;
  sightingOf: (name: string) => Sighting | undefined;
}

export interface WalkPlan {
  tree: Map<string, TreeNode>;
  /** The members, and the namespaces that a member names as children. */
  watched: Set<string>;
}

/**
 * Decides what the tree is. A namespace joins when it and a member name each other, since a tenant
 * can write either side alone. It does not leave merely because they stop doing so: that also
 * happens halfway through a move, and at the start of a deletion.
 */
export function planWalk({ roots, previous, sightingOf }: WalkState): WalkPlan {
  const tree = new Map<string, TreeNode>();
  const watched = new Set(roots);

  const descendFrom = (top: TreeNode) => {
    const members = [top];
    tree.set(top.name, top);
    for (const { name: parent } of members) {
      for (const name of sightingOf(parent)?.hierarchy?.children ?? []) {
        watched.add(name);
        const sighting = sightingOf(name);
        if (sighting?.hierarchy?.parent !== parent || !isPresent(sighting)) continue;
        if (tree.has(name) || roots.includes(name)) continue;
        const node = nodeOf({ name, parent }, sighting);
        tree.set(name, node);
        members.push(node);
      }
    }
  };

  for (const name of roots) {
    const sighting = sightingOf(name);
    if (sighting?.hierarchy && isPresent(sighting)) descendFrom(nodeOf({ name }, sighting));
  }
  for (const node of previous.values()) {
    const sighting = sightingOf(node.name) ?? {};
    if (tree.has(node.name) || !lingers(node, sighting, roots)) continue;
    watched.add(node.name);
    descendFrom(nodeOf(node, sighting));
  }
  return { tree, watched };
}

function isPresent({ namespace, gone, lost }: Sighting): boolean {
  return namespace !== undefined && !gone && !(lost && namespace.terminating);
}

/** Whether a member that its parent no longer vouches for keeps its place. */
function lingers(node: TreeNode, sighting: Sighting, roots: readonly string[]): boolean {
  const { namespace, gone, lost } = sighting;
  if (gone || lost) return false;
  if (!namespace) return node.terminating === true;
  if (namespace.uid !== node.uid) return false;
  return namespace.terminating || namespace.ancestors.some((name) => roots.includes(name));
}

function nodeOf(node: TreeNode, { namespace }: Sighting): TreeNode {
  if (!namespace) return node;
  const { uid, terminating } = namespace;
  const { name, parent } = node;
  return { name, uid, ...(parent && { parent }), ...(terminating && { terminating }) };
}
