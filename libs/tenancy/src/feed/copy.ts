import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'coppice/telemetry';
import type { Tree, TreeNode } from '../tree/index.ts';

/** A local copy of a tree that changes. */
export interface TreeFollower {
  /** `undefined` until the tree is known. From then on it is one map, which changes in place. */
  readonly tree: Tree | undefined;
  /**
   * Calls `listener` once the tree is known, even if it is empty, and after each change, with the
   * names of the nodes added, changed or removed. A move names only the node that moved.
   */
  onChange(listener: (names: readonly string[]) => void): Disposable;
}

/** The writable side of a {@link TreeFollower}. */
export class TreeCopy implements TreeFollower {
  readonly #log: Logger;
  readonly #listeners = new Set<(names: readonly string[]) => void>();
  #tree: Map<string, TreeNode> | undefined;

  constructor(log: Logger) {
    this.#log = log;
  }

  get tree(): Tree | undefined {
    return this.#tree;
  }

  onChange(listener: (names: readonly string[]) => void): Disposable {
    this.#listeners.add(listener);
    return { [Symbol.dispose]: () => this.#listeners.delete(listener) };
  }

  /** Makes the changes, in which `undefined` removes a node. The first call makes the tree known. */
  apply(changes: Iterable<readonly [string, TreeNode | undefined]>): void {
    const isFirst = !this.#tree;
    const tree = (this.#tree ??= new Map<string, TreeNode>());
    const names: string[] = [];
    for (const [name, node] of changes) {
      if (isDeepStrictEqual(tree.get(name), node)) continue;
      if (node) tree.set(name, node);
      else tree.delete(name);
      names.push(name);
    }
    if (names.length === 0 && !isFirst) return;
    for (const listener of this.#listeners) {
      try {
        listener(names);
      } catch (err) {
        this.#log.error({ err }, 'a listener to the tree threw');
      }
    }
  }
}
