import { Listeners } from '#base';
import type { Cache, Informer, StreamState } from 'coppice/cache';
import type { Runtime } from 'coppice/controller';
import type { Unstructured } from 'coppice/kube';
import { isSource, originOf } from '../plan/copy.ts';
import type { PropagatedResource } from '../plan/resources.ts';

/** A change among one namespace's objects. */
export interface ObjectChange {
  readonly namespace: string;
  /** Whether it affects the namespaces below as well. */
  readonly isInherited: boolean;
  /** Whether the objects have only now become known, or unknown. */
  readonly isListing: boolean;
}

/** The objects of the propagated resources, watched one namespace at a time. */
export class PropagatedObjects {
  readonly changes: Listeners<[ObjectChange]>;
  readonly #cache: Cache;
  readonly #informers = new Map<string, { apiVersion: string; informer: Informer<Unstructured> }>();
  readonly #namespaces = new Set<string>();

  constructor({ cache, telemetry }: Pick<Runtime, 'cache' | 'telemetry'>) {
    this.changes = new Listeners(telemetry.log);
    this.#cache = cache;
  }

  addNamespace(namespace: string): void {
    this.#namespaces.add(namespace);
    for (const { informer } of this.#informers.values()) informer.addNamespace(namespace);
  }

  removeNamespace(namespace: string): void {
    this.#namespaces.delete(namespace);
    for (const { informer } of this.#informers.values()) informer.removeNamespace(namespace);
  }

  /** Moves the namespace's waiting lists ahead of the others. */
  prioritize(namespace: string): void {
    for (const { informer } of this.#informers.values()) informer.prioritize(namespace);
  }

  /** Watches these resources and no others. An ignored one needs no watch. */
  setResources(propagated: readonly PropagatedResource[]): void {
    const wanted = propagated.filter(({ mode }) => mode !== 'Ignore');
    for (const [name, { apiVersion, informer }] of this.#informers) {
      if (wanted.some((it) => it.name === name && it.resource.apiVersion === apiVersion)) continue;
      informer[Symbol.dispose]();
      this.#informers.delete(name);
    }
    for (const { name, resource } of wanted) {
      if (this.#informers.has(name)) continue;
      const { apiVersion, kind } = resource;
      this.#informers.set(name, { apiVersion, informer: this.#watch({ apiVersion, kind }) });
    }
  }

  /** A namespace's objects, or `undefined` unless they are synced. */
  of({ name }: PropagatedResource, namespace: string): Unstructured[] | undefined {
    const informer = this.#informers.get(name)?.informer;
    return informer?.state(namespace) === 'synced' ? informer.list({ namespace }) : undefined;
  }

  /**
   * Every object of a resource that the watcher may read, or `undefined` while a watch is broken.
   * It also waits for the other resources' first lists, so that a restart ends in one set of counts.
   */
  all({ name }: PropagatedResource): Unstructured[] | undefined {
    const informer = this.#informers.get(name)?.informer;
    if (!informer || isAnywhere(informer, 'disconnected')) return undefined;
    const isListing = this.#informers.values().some((it) => isAnywhere(it.informer, 'syncing'));
    return isListing ? undefined : informer.list({ partial: true });
  }

  /** Whether a first list of the namespace is under way, or has yet to begin. */
  isListing(namespace: string): boolean {
    return this.#informers
      .values()
      .some(({ informer }) => (informer.state(namespace) ?? 'syncing') === 'syncing');
  }

  #watch(kind: { apiVersion: string; kind: string }): Informer<Unstructured> {
    const transform = ['Secret', 'ConfigMap'].includes(kind.kind) ? withoutUnusedData : undefined;
    const informer = this.#cache.watch(kind, { namespaces: this.#namespaces, transform });
    informer.addEventHandler((event) => {
      if (event.initial || event.type === 'evict') return;
      const { namespace = '' } = event.object.metadata;
      const isInherited = isSource(event.object) || ('old' in event && isSource(event.old));
      this.changes.emit({ namespace, isInherited, isListing: false });
    });
    informer.onStateChange((namespace) => {
      if (namespace === undefined || this.isListing(namespace)) return;
      this.changes.emit({ namespace, isInherited: true, isListing: true });
    });
    return informer;
  }
}

function isAnywhere(informer: Informer<Unstructured>, state: StreamState): boolean {
  return informer.troubles().some((trouble) => trouble.state === state);
}

/** Helm's releases and the like are large and are never copied. Only their names matter. */
function withoutUnusedData(object: Unstructured): Unstructured {
  if (isSource(object) || originOf(object) !== undefined) return object;
  const { data, binaryData, ...rest } = object;
  return rest;
}
