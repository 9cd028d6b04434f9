import { Listeners } from '#base';
import type { Logger } from 'coppice/telemetry';
import { MutableTree, type Tree, type TreeChange } from './tree.ts';

/** A local copy of a tree that changes. */
export interface TreeFollower {
  /** `undefined` until the tree is known. From then on it is one map, which changes in place. */
  readonly tree: Tree | undefined;
  /**
   * Calls `listener` once the tree is known, even if it is empty, and after each change. It is given
   * every namespace that was added, changed or removed, or whose ancestors are now different.
   */
  onChange(listener: (names: readonly string[]) => void): Disposable;
}

/** The writable side of a {@link TreeFollower}. */
export class LocalTree implements TreeFollower {
  readonly #listeners: Listeners<[readonly string[]]>;
  #tree: MutableTree | undefined;

  constructor(log: Logger) {
    this.#listeners = new Listeners(log);
  }

  get tree(): Tree | undefined {
    return this.#tree;
  }

  onChange(listener: (names: readonly string[]) => void): Disposable {
    return this.#listeners.add(listener);
  }

  /** Makes the changes and tells the listeners. The first call makes the tree known. */
  apply(changes: Iterable<TreeChange>): void {
    const isFirst = !this.#tree;
    const names = (this.#tree ??= new MutableTree()).apply(changes);
    if (names.length > 0 || isFirst) this.#listeners.emit(names);
  }

  /** Makes `nodes` the whole tree. Listeners hear only of what differs. */
  replace(nodes: ReadonlyMap<string, TreeChange[1]>): void {
    const gone = this.#tree?.keys().filter((name) => !nodes.has(name)) ?? [];
    this.apply([...nodes, ...Array.from(gone, (name): TreeChange => [name, undefined])]);
  }
}
