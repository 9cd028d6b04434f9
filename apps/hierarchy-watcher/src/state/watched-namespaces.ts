import type { Clock } from '#base';
import type { Cache } from 'coppice/cache';
import type { TreeWatch } from './tree-watch.ts';

/** New namespaces are watched once none has come for `quietMs`, or after `longestMs`. */
const quietMs = 150;
const longestMs = 10_000;

/**
 * Keeps a cache on the namespaces that the watcher has rights in. A new subnamespace is furnished
 * without being read, so its lists and watches give way to the anchors that are still waiting.
 */
export class WatchedNamespaces implements Disposable {
  readonly #cache: Cache;
  readonly #trees: TreeWatch;
  readonly #clock: Clock;
  /** The uid of each covered namespace's binding, which tells a reused name from its last holder. */
  readonly #covered = new Map<string, string | undefined>();
  readonly #hurried = new Set<string>();
  readonly #waiting = new Set<string>();
  #waitingSince = 0;
  #cancel: (() => void) | undefined;

  constructor(cache: Cache, trees: TreeWatch, clock: Clock) {
    this.#cache = cache;
    this.#trees = trees;
    this.#clock = clock;
    trees.changes.add(({ name }) => this.#review(name));
    trees.resets.add(() => this.#reviewAll());
    this.#reviewAll();
  }

  /** Whether every namespace that should be watched is. */
  get isComplete(): boolean {
    return this.#waiting.size === 0;
  }

  /** Puts a namespace that has yet to be listed ahead of the others. */
  hurry(name: string): void {
    if (this.#hurried.has(name) || !this.#isWanted(name)) return;
    // The cache lists its newest namespace first.
    this.#drop(name);
    this.#add(name);
    this.#hurried.add(name);
  }

  /** Starts watching every namespace that is waiting. */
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

  #review(name: string): void {
    const isWanted = this.#isWanted(name);
    const uid = this.#trees.accessBindingIn(name)?.metadata.uid;
    if (isWanted && (this.#covered.get(name) === uid || this.#waiting.has(name))) return;
    this.#drop(name);
    if (!isWanted) return;
    const now = this.#clock.now();
    if (this.#waiting.size === 0) this.#waitingSince = now;
    this.#waiting.add(name);
    this.#cancel?.();
    const ms = Math.min(quietMs, this.#waitingSince + longestMs - now);
    this.#cancel = this.#clock.after(ms, () => this.flush());
  }

  #reviewAll(): void {
    for (const name of [...this.#covered.keys(), ...this.#trees.names()]) this.#review(name);
    this.flush();
  }

  #add(name: string): void {
    this.#waiting.delete(name);
    this.#covered.set(name, this.#trees.accessBindingIn(name)?.metadata.uid);
    this.#cache.addNamespace(name);
  }

  #drop(name: string): void {
    this.#waiting.delete(name);
    this.#hurried.delete(name);
    if (this.#covered.delete(name)) this.#cache.removeNamespace(name);
  }
}
