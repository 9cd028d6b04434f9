import { addAbortListener } from 'node:events';
import { Cache, type Informer } from 'coppice/cache';
import { isDnsLabel, type KubeClient } from 'coppice/kube';
import { createTelemetry, type Telemetry } from 'coppice/telemetry';
import { HierarchyConfiguration, hnc } from '../hnc/index.ts';
import { LocalTree, type TreeFollower } from '../tree/follower.ts';
import { treeOf, type Tree, type TreeNodeInput } from '../tree/index.ts';
import { assertNamespaces } from '../tree/scope.ts';
import { NamespaceTracker, type TrackerOptions } from './namespace-tracker.ts';
import { planWalk, type ObservedNamespace } from './plan.ts';

export interface WalkOptions {
  roots: readonly string[];
  /**
   * An earlier walk's nodes. They keep their places while they cannot be read, and are the only way
   * to find the terminating ones, which their parents no longer list.
   */
  resume?: Iterable<TreeNodeInput>;
  /** Ends the walk and its watches. */
  signal: AbortSignal;
  telemetry?: Partial<Telemetry>;
}

/** A tree that is read from the API server. */
export interface TreeWalk extends TreeFollower {
  /** Trees whose roots stay are not read again. Throws a `TypeError` for an invalid name. */
  setRoots(roots: readonly string[]): void;
}

/**
 * Follows the trees below `roots` from the inside, and writes nothing. In each namespace it needs
 * `list` and `watch` on `hierarchyconfigurations`, and `get` and `watch` on `namespaces`, which one
 * RoleBinding in the root gives. The tree is known once a root has been read, and every namespace
 * below it read or refused; a refused one joins when its RoleBinding arrives. Throws a `TypeError`
 * for an invalid name in `roots`.
 */
export function walkTree(client: KubeClient, options: WalkOptions): TreeWalk {
  assertNamespaces('roots', options.roots);
  return new Walk(client, options);
}

/** Children that a namespace lists beyond this many are ignored. */
const maxChildren = 10_000;

/** How long children are tried before others, for which there was no room, are tried instead. */
const roundMs = 10_000;

interface WatchedNamespace {
  hierarchy?: ObservedNamespace['hierarchy'];
  tracker?: NamespaceTracker;
}

class Walk extends LocalTree implements TreeWalk {
  readonly #cache: Cache;
  readonly #hierarchies: Informer<HierarchyConfiguration>;
  readonly #watched = new Map<string, WatchedNamespace>();
  readonly #options: TrackerOptions;
  readonly #signal: AbortSignal;
  #roots: readonly string[];
  /** The tree so far, which is shown to nobody until it is whole. */
  #draft: Tree;
  #isScheduled = false;
  #untried = 0;
  #round = 0;
  #cancelRound: (() => void) | undefined;

  constructor(client: KubeClient, { roots, resume = [], signal, ...options }: WalkOptions) {
    const telemetry = createTelemetry(options.telemetry);
    super(telemetry.log);
    this.#roots = roots;
    this.#signal = signal;
    this.#draft = treeOf(resume);
    this.#options = { client, telemetry, onChange: () => this.#schedule() };
    this.#cache = new Cache({ client, telemetry });
    this.#hierarchies = this.#cache.watch(HierarchyConfiguration);
    this.#hierarchies.addEventHandler(({ object }) => this.#read(object.metadata.namespace));
    this.#hierarchies.onStateChange((namespace) => this.#read(namespace));
    const gauge = telemetry.metrics.gauge(
      {
        name: 'coppice_tree_walk_unconfirmed_namespaces',
        help: 'Roots and listed children that are not in the tree: unreadable, or naming another parent.',
      },
      (set) => set({}, this.#watched.size - this.#draft.size + this.#untried),
    );
    addAbortListener(signal, () => {
      gauge[Symbol.dispose]();
      this.#cancelRound?.();
      for (const { tracker } of this.#watched.values()) tracker?.stop();
      void this.#cache[Symbol.asyncDispose]();
    });
    this.#schedule();
  }

  setRoots(roots: readonly string[]): void {
    assertNamespaces('roots', roots);
    this.#roots = roots;
    this.#schedule();
  }

  /** What cannot be read just now stays as it was last seen. */
  #read(namespace: string | undefined): void {
    this.#schedule();
    const watched = namespace === undefined ? undefined : this.#watched.get(namespace);
    if (!watched || !namespace || this.#signal.aborted) return;
    if (this.#hierarchies.state(namespace) !== 'synced') return;
    const { spec, status } = this.#hierarchies.get({ namespace, name: hnc.hierarchyName }) ?? {};
    watched.hierarchy = {
      parent: spec?.parent,
      children: status?.children?.slice(0, maxChildren).filter(isDnsLabel) ?? [],
    };
    watched.tracker ??= new NamespaceTracker(namespace, this.#options);
  }

  #schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    setImmediate(() => {
      this.#isScheduled = false;
      if (!this.#signal.aborted) this.#step();
    });
  }

  #step(): void {
    const { tree, watched, untried } = planWalk({
      round: this.#round,
      roots: this.#roots,
      previous: this.#draft,
      observationOf: (name) => {
        const { hierarchy, tracker } = this.#watched.get(name) ?? {};
        return { hierarchy, ...tracker?.seen };
      },
    });
    this.#draft = tree;
    this.#untried = untried;
    for (const [name, { tracker }] of this.#watched) {
      if (watched.has(name)) continue;
      tracker?.stop();
      this.#watched.delete(name);
      this.#cache.removeNamespace(name);
    }
    for (const name of watched.difference(this.#watched)) {
      const tracker = tree.has(name) ? new NamespaceTracker(name, this.#options) : undefined;
      this.#watched.set(name, { tracker });
      this.#cache.addNamespace(name);
    }
    if (!this.tree && !this.#isComplete()) return;
    if (untried > 0) this.#scheduleRound();
    this.replace(tree);
  }

  #scheduleRound(): void {
    this.#cancelRound ??= this.#options.telemetry.clock.after(roundMs, () => {
      this.#cancelRound = undefined;
      this.#round++;
      this.#schedule();
    });
  }

  #isComplete(): boolean {
    const hasRoot = this.#roots.length === 0 || this.#roots.some((name) => this.#draft.has(name));
    return (
      hasRoot &&
      this.#watched.entries().every(([name, { hierarchy, tracker }]) => {
        if (!hierarchy && this.#hierarchies.state(name) !== 'forbidden') return false;
        return !tracker || Object.keys(tracker.seen).length > 0;
      })
    );
  }
}
