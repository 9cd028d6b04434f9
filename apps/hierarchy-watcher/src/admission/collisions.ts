import { retry, systemClock } from '#base';
import { Denial } from 'coppice/controller';
import { ForbiddenError, NotFoundError, type Unstructured } from 'coppice/kube';
import pMap from 'p-map';
import type { Forest } from '../plan/forest.ts';
import { accessBinding } from '../plan/access.ts';
import { collisionsIn, type Collision } from '../plan/copies.ts';
import { shortList } from '../plan/short-list.ts';
import { planMetadata } from '../plan/namespace-metadata.ts';
import type { PropagatedResource } from '../plan/resources.ts';
import type { WatcherState } from '../state/watcher-state.ts';
import type { Caller } from './checks.ts';

const readsAtOnce = 16;

/** Finds the objects that a change would put a copy on top of. One is made for each request. */
export class CollisionSearch {
  readonly #caller: Caller;
  readonly #state: WatcherState;
  readonly #lists = new Map<string, Promise<Unstructured[]>>();
  readonly #bindings = new Map<string, Promise<unknown>>();

  constructor(caller: Caller, state: WatcherState) {
    this.#caller = caller;
    this.#state = state;
  }

  /** The objects of a kind in `namespaces`, in their order. What is not cached is listed. */
  async objectsIn(
    kind: PropagatedResource,
    namespaces: readonly string[],
  ): Promise<Unstructured[]> {
    const lists = namespaces.map(async (namespace) => {
      const key = `${kind.name}/${namespace}`;
      const list = this.#state.objects.of(kind, namespace) ?? this.#lists.get(key);
      if (list) return list;
      const listing = this.#list(kind, namespace);
      this.#lists.set(key, listing);
      return listing;
    });
    return (await Promise.all(lists)).flat();
  }

  /** The collisions in each of `namespaces`, in `forest`, with the sources that `aboveOf` gives. */
  async find(
    forest: Forest,
    kind: PropagatedResource,
    namespaces: readonly string[],
    aboveOf: (namespace: string) => Promise<Unstructured[]> | Unstructured[],
  ): Promise<Collision[]> {
    const live = namespaces.filter((name) => !forest.isTerminating(name));
    const found = await pMap(
      live,
      async (namespace) => {
        const above = await aboveOf(namespace);
        if (above.length === 0) return [];
        const names = new Set(above.map(({ metadata }) => metadata.name));
        const existing = await this.objectsIn(kind, [namespace]);
        if (!existing.some(({ metadata }) => names.has(metadata.name))) return [];
        const { labels } = planMetadata(forest, namespace);
        return collisionsIn({ mode: kind.mode, namespace, labels, above, existing });
      },
      { concurrency: readsAtOnce },
    );
    return found.flat();
  }

  /** Refuses, unless the server says that the cache was behind and the objects have gone. */
  async refuse(change: string, collisions: readonly Collision[]): Promise<void> {
    const { client } = this.#caller;
    const confirmed = await pMap(
      collisions,
      async ({ own }) => {
        const { namespace = '', name } = own.metadata;
        const exists = collisions.length > readsAtOnce || (await client.find(own, own.metadata));
        return exists ? [`${own.kind} ${JSON.stringify(name)} in "${namespace}"`] : [];
      },
      { concurrency: readsAtOnce },
    );
    if (confirmed.flat().length === 0) return;
    throw new Denial(
      `${change} would collide with ${shortList(confirmed.flat())}; rename or remove one side, or leave those namespaces out with propagate.hnc.x-k8s.io/treeSelect`,
      { code: 409 },
    );
  }

  /** The watcher has no rights in an adopted namespace with no relatives, and binds itself to read. */
  async #list({ resource }: PropagatedResource, namespace: string): Promise<Unstructured[]> {
    const { client, dryRun } = this.#caller;
    const { trees, ownNamespace } = this.#state;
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
    const options = {
      clock: systemClock,
      shouldRetry,
      backoff: { baseMs: 5, maxMs: 250 },
      timeoutMs: 500,
    };
    try {
      return (await retry(() => client.list(resource, { namespace }), options)).items;
    } catch (error) {
      // A collision that is missed here is found later, and the object is kept.
      if (shouldRetry(error)) return [];
      throw error;
    }
  }
}
