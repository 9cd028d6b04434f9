import type { Tree } from 'coppice/tenancy';

/** Finds the namespaces that a change of the tree affects, without a pass over the whole tree. */
export class Moves {
  readonly #parents = new Map<string, string | undefined>();
  readonly #children = new Map<string, Set<string>>();

  /** `changed`, and everything below those of them that have come, gone or moved. */
  affectedBy(tree: Tree, changed: readonly string[]): Set<string> {
    const moved = new Set(changed.filter((name) => this.#update(tree, name)));
    for (const name of moved) {
      for (const child of this.#children.get(name) ?? []) moved.add(child);
    }
    return moved.union(new Set(changed));
  }

  #update(tree: Tree, name: string): boolean {
    const node = tree.get(name);
    const old = this.#parents.get(name);
    if (node && this.#parents.has(name) && node.parent === old) return false;
    if (old !== undefined) {
      const siblings = this.#children.get(old);
      siblings?.delete(name);
      if (siblings?.size === 0) this.#children.delete(old);
    }
    if (node) this.#parents.set(name, node.parent);
    else this.#parents.delete(name);
    if (node?.parent !== undefined) {
      this.#children.set(node.parent, (this.#children.get(node.parent) ?? new Set()).add(name));
    }
    return true;
  }
}
