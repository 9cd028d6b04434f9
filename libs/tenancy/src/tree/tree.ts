import { isDeepStrictEqual } from 'node:util';
import { labelledAncestorsOf } from './labels.ts';
import { lineageOf, tenancyOf, withDescendants, type Tenancy, type TreeLinks } from './links.ts';

/**
 * A namespace as it is put into a tree. If `tenant` is left out, the tree works out both `root` and
 * `tenant`, and takes each namespace with no parent for a root.
 */
export interface TreeNodeInput extends Partial<Tenancy> {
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

/** One namespace of a tree, with its root and its tenant. */
export interface TreeNode extends TreeNodeInput {
  readonly tenant: string;
}

/** Every namespace that takes part, by name, with an index of children. It may contain many trees. */
export interface Tree extends ReadonlyMap<string, TreeNode>, TreeLinks {
  /**
   * `top` and all that belongs under it: its subtree, and the orphans that were cut off from that,
   * with their subtrees. The cost is in proportion to the result.
   */
  namespacesUnder(top: string): Set<string>;
}

/** A namespace's new node, or `undefined` if it has gone. */
export type TreeChange = readonly [name: string, node: TreeNodeInput | undefined];

/** A tree of these nodes, in any order. */
export function treeOf(nodes: Iterable<TreeNodeInput> = []): Tree {
  const tree = new MutableTree();
  tree.apply(Array.from(nodes, (node) => [node.name, node]));
  return tree;
}

/** The writable side of a {@link Tree}. Change it only through `apply`, which keeps the index true. */
export class MutableTree extends Map<string, TreeNode> implements Tree {
  readonly #inputs = new Map<string, TreeNodeInput>();
  readonly #children = new Map<string, Set<string>>();
  /** The namespaces that have each ancestor's tree label. */
  readonly #labelled = new Map<string, Set<string>>();

  override has(name: string): boolean {
    return this.#inputs.has(name);
  }

  parentOf(name: string): string | undefined {
    return this.#inputs.get(name)?.parent;
  }

  childrenOf(name: string): Iterable<string> {
    return this.#children.get(name) ?? [];
  }

  isRoot(name: string): boolean {
    const node = this.#inputs.get(name);
    if (!node) return false;
    return node.tenant === undefined ? node.parent === undefined : node.root === name;
  }

  formerAncestorsOf(name: string): string[] {
    return labelledAncestorsOf({ metadata: this.#inputs.get(name) ?? { name } });
  }

  namespacesUnder(top: string): Set<string> {
    // After a move, labels lag behind the links.
    const labelled = [...(this.#labelled.get(top) ?? [])].filter((name) =>
      lineageOf(this, name).includes(top),
    );
    return withDescendants(this, this.has(top) ? [top, ...labelled] : labelled);
  }

  /**
   * Makes the changes, at a cost in proportion to the result: the names of the nodes that were
   * added, changed or removed, and of all below one that was added, moved or removed.
   */
  apply(changes: Iterable<TreeChange>): string[] {
    const edited = new Set<string>();
    const moved = new Set<string>();
    for (const [name, node] of changes) {
      const old = this.#inputs.get(name);
      if (isDeepStrictEqual(old, node)) continue;
      (old && node && old.parent === node.parent ? edited : moved).add(name);
      if (old) this.#unlink(old);
      if (node) this.#link(node);
    }
    const affected = withDescendants(this, moved);
    for (const name of affected.union(edited)) {
      const node = this.#withTenant(name);
      if (!affected.has(name) && isDeepStrictEqual(node, this.get(name))) continue;
      affected.add(name);
      if (node) this.set(name, node);
      else this.delete(name);
    }
    return [...affected];
  }

  #withTenant(name: string): TreeNode | undefined {
    const node = this.#inputs.get(name);
    return !node || hasTenant(node) ? node : { ...node, ...tenancyOf(this, name) };
  }

  #link(node: TreeNodeInput): void {
    const { name, parent } = node;
    this.#inputs.set(name, node);
    if (parent === undefined) return;
    addTo(this.#children, parent, name);
    for (const it of this.formerAncestorsOf(name)) addTo(this.#labelled, it, name);
  }

  #unlink({ name, parent }: TreeNodeInput): void {
    for (const it of this.formerAncestorsOf(name)) removeFrom(this.#labelled, it, name);
    if (parent !== undefined) removeFrom(this.#children, parent, name);
    this.#inputs.delete(name);
  }
}

function addTo(index: Map<string, Set<string>>, key: string, name: string): void {
  index.set(key, (index.get(key) ?? new Set()).add(name));
}

function removeFrom(index: Map<string, Set<string>>, key: string, name: string): void {
  const names = index.get(key);
  names?.delete(name);
  if (names?.size === 0) index.delete(key);
}

function hasTenant(node: TreeNodeInput): node is TreeNode {
  return node.tenant !== undefined;
}
