import { nameSelector, retry, shortList, systemClock } from '#base';
import { Denial } from 'coppice/controller';
import { ForbiddenError, NotFoundError, type SelectOptions } from 'coppice/kube';
import pMap from 'p-map';
import { accessBinding } from '../plan/access.ts';
import { collisionsIn, type Collision } from '../plan/copies.ts';
import type { Forest } from '../plan/forest.ts';
import { planMetadata } from '../plan/namespace-metadata.ts';
import type { PropagatedResource } from '../plan/resources.ts';
import { isSource, type ObjectSummary } from '../plan/summary.ts';
import { listSummaries } from '../state/list-summaries.ts';
import type { WatcherState } from '../state/watcher-state.ts';
import type { Caller } from './checks.ts';
import { TenantLists } from './tenant-lists.ts';

const readsAtOnce = 16;
/** The most lists for one request. A collision that is missed is found later, and the object is kept. */
const maxLists = 500;
/** Shared by all requests. */
const tenantLists = new TenantLists();

const advice =
  'rename or remove one side, or leave those namespaces out with propagate.hnc.x-k8s.io/treeSelect';

/** Finds the objects that a change would put a copy on top of. One is made for each request. */
export class CollisionSearch {
  readonly #caller: Caller;
  readonly #state: WatcherState;
  readonly #sources = new Map<string, Promise<ObjectSummary[]>>();
  readonly #bindings = new Map<string, Promise<unknown>>();
  #lists = 0;

  constructor(caller: Caller, state: WatcherState) {
    this.#caller = caller;
    this.#state = state;
  }

  /** The sources of a kind in `namespaces`, in their order. What is not watched is listed. */
  async sourcesIn(
    kind: PropagatedResource,
    namespaces: readonly string[],
  ): Promise<ObjectSummary[]> {
    const lists = namespaces.map((namespace) => {
      const key = `${kind.name}/${namespace}`;
      const list = this.#sources.get(key) ?? this.#read(kind, { namespace }, isSource);
      this.#sources.set(key, list);
      return list;
    });
    return (await Promise.all(lists)).flat();
  }

  /** The collisions in each of `namespaces`, in `forest`, with the sources that `aboveOf` gives. */
  async find(
    forest: Forest,
    kind: PropagatedResource,
    namespaces: readonly string[],
    aboveOf: (namespace: string) => Promise<ObjectSummary[]> | ObjectSummary[],
  ): Promise<Collision[]> {
    const live = namespaces.filter((name) => !forest.isTerminating(name));
    const found = await pMap(
      live,
      async (namespace) => {
        const above = await aboveOf(namespace);
        const existing = await this.#namesakesOf(above, kind, namespace);
        if (existing.length === 0) return [];
        const { labels } = planMetadata(forest, namespace);
        const rules = { mode: kind.mode, isAccess: false, isOverLimit: () => false };
        return collisionsIn({ ...rules, labels, above, existing });
      },
      { concurrency: readsAtOnce },
    );
    return found.flat();
  }

  /** Refuses, unless the server says that the cache was behind and the objects have gone. */
  async refuse(change: string, collisions: readonly Collision[]): Promise<void> {
    const objects = await this.#describe(collisions);
    if (objects)
      throw new Denial(`${change} would collide with ${objects}; ${advice}`, { code: 409 });
  }

  /**
   * Like `refuse`, but a collision with a root's source only gives `warn` a message. One tenant must
   * not keep a policy from all the others.
   */
  async refuseBelowRoots(
    change: string,
    collisions: readonly Collision[],
    warn: (message: string) => void,
  ): Promise<void> {
    const { forest } = this.#state.trees;
    const { fromRoots = [], others = [] } = Object.groupBy(collisions, ({ source }) =>
      forest.isRoot(source.metadata.namespace ?? '') ? 'fromRoots' : 'others',
    );
    await this.refuse(change, others);
    const objects = await this.#describe(fromRoots);
    if (objects) warn(`no copy will replace ${objects}; ${advice}`);
  }

  async #describe(collisions: readonly Collision[]): Promise<string> {
    const { client } = this.#caller;
    const confirmed = await pMap(
      collisions,
      async ({ own }) => {
        const { namespace = '', name } = own.metadata;
        const exists =
          collisions.length > readsAtOnce ||
          (await client.find(own, own.metadata, { metadataOnly: true }));
        return exists ? [`${own.kind} ${JSON.stringify(name)} in "${namespace}"`] : [];
      },
      { concurrency: readsAtOnce },
    );
    return shortList(confirmed.flat());
  }

  /** The objects in a namespace that have the name of one of `sources`. */
  async #namesakesOf(sources: ObjectSummary[], kind: PropagatedResource, namespace: string) {
    const names = new Set(sources.map(({ metadata }) => metadata.name));
    const [first] = names;
    if (first === undefined) return [];
    const fieldSelector = names.size === 1 ? nameSelector(first) : undefined;
    const options = { namespace, fieldSelector, metadataOnly: true };
    return this.#read(kind, options, ({ metadata }) => names.has(metadata.name));
  }

  /** The watcher has no rights in an adopted namespace with no relatives, and binds itself to read. */
  async #read(
    kind: PropagatedResource,
    options: SelectOptions & { namespace: string },
    keep: (summary: ObjectSummary) => boolean,
  ): Promise<ObjectSummary[]> {
    const { namespace } = options;
    const { client, dryRun } = this.#caller;
    const { trees, objects, ownNamespace } = this.#state;
    const watched = objects.of(kind, namespace);
    if (watched || ++this.#lists > maxLists) return watched?.filter(keep) ?? [];
    if (!trees.accessBindingIn(namespace)) {
      if (dryRun || trees.forest.isTerminating(namespace)) return [];
      const binding =
        this.#bindings.get(namespace) ?? client.update(accessBinding(namespace, ownNamespace));
      this.#bindings.set(namespace, binding);
      // The leader may get there first. Any other failure shows in the list.
      await binding.catch(() => undefined);
    }
    const shouldRetry = (error: unknown) =>
      error instanceof ForbiddenError || error instanceof NotFoundError;
    const list = () =>
      listSummaries({ client, settings: trees.forest.settings }, kind, options, keep);
    const backoff = { baseMs: 5, maxMs: 250 };
    try {
      const found = await tenantLists.run(trees.forest.tenantOf(namespace), () =>
        retry(list, { clock: systemClock, shouldRetry, backoff, timeoutMs: 500 }),
      );
      return found ?? [];
    } catch (error) {
      if (shouldRetry(error)) return [];
      throw error;
    }
  }
}
