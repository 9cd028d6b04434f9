import type { Clock } from '#base';
import type { PropagatedObjects } from './propagated-objects.ts';
import type { TreeWatch } from './tree-watch.ts';

/** New namespaces are watched once none has come for `quietMs`, or after `longestMs`. */
const quietMs = 150;
const longestMs = 10_000;

/**
 * Watches the objects of each namespace that the watcher has rights in. A new subnamespace gets its
 * copies without being read, so its lists and watches are put off while anchors keep coming.
 */
export class WatchedNamespaces implements Disposable {
  readonly #objects: PropagatedObjects;
  readonly #trees: TreeWatch;
  readonly #clock: Clock;
  /** The uid of each watched namespace's binding, which changes if the name is used again. */
  readonly #watched = new Map<string, string | undefined>();
  readonly #waiting = new Set<string>();
  #waitingSince = 0;
  #cancel: (() => void) | undefined;

  constructor(objects: PropagatedObjects, trees: TreeWatch, clock: Clock) {
    this.#objects = objects;
    this.#trees = trees;
    this.#clock = clock;
    trees.changes.add(({ name }) => this.#update(name));
    trees.resets.add(() => this.#updateAll());
    this.#updateAll();
  }

  /** Whether every namespace that should be watched is. */
  get isComplete(): boolean {
    return this.#waiting.size === 0;
  }

  /** Puts a namespace that has yet to be listed ahead of the others. */
  prioritize(name: string): void {
    if (this.#waiting.has(name)) this.#add(name);
    this.#objects.prioritize(name);
  }

  /** Starts watching every namespace that is waiting. The cache lists the newest, so the tops, first. */
  flush(): void {
    this.#cancel?.();
    const { forest } = this.#trees;
    const deepestFirst = [...this.#waiting]
      .map((name) => ({ name, depth: forest.ancestryOf(name).line.length }))
      .sort((a, b) => b.depth - a.depth);
    for (const { name } of deepestFirst) this.#add(name);
  }

  [Symbol.dispose](): void {
    this.#cancel?.();
  }

  #isWanted(name: string): boolean {
    const { forest } = this.#trees;
    const hasAccess = this.#trees.accessBindingIn(name) !== undefined;
    return hasAccess && forest.has(name) && !forest.isTerminating(name);
  }

  #update(name: string): void {
    const isWanted = this.#isWanted(name);
    const uid = this.#trees.accessBindingIn(name)?.metadata.uid;
    if (isWanted && (this.#watched.get(name) === uid || this.#waiting.has(name))) return;
    this.#drop(name);
    if (!isWanted) return;
    const now = this.#clock.now();
    if (this.#waiting.size === 0) this.#waitingSince = now;
    this.#waiting.add(name);
    this.#cancel?.();
    const ms = Math.min(quietMs, this.#waitingSince + longestMs - now);
    this.#cancel = this.#clock.after(ms, () => this.flush());
  }

  #updateAll(): void {
    for (const name of [...this.#watched.keys(), ...this.#trees.names()]) this.#update(name);
    this.flush();
  }

  #add(name: string): void {
    this.#waiting.delete(name);
    this.#watched.set(name, this.#trees.accessBindingIn(name)?.metadata.uid);
    this.#objects.addNamespace(name);
  }

  #drop(name: string): void {
    this.#waiting.delete(name);
    if (this.#watched.delete(name)) this.#objects.removeNamespace(name);
  }
}
