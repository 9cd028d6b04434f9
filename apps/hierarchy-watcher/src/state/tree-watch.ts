import { isDeepStrictEqual } from 'node:util';
import type { Cache, CacheEvent, Informer } from 'coppice/cache';
import {
  ClusterRoleBinding,
  CustomResourceDefinition,
  Namespace,
  RoleBinding,
  type KubeObject,
  type Write,
} from 'coppice/kube';
import { HierarchyConfiguration, SubnamespaceAnchor } from 'coppice/tenancy';
import { Forest } from '../plan/forest.ts';
import type { Records } from '../plan/records.ts';
import { hierarchyCrdName, watcherName } from '../names.ts';
import type { LiveSettings } from './live-settings.ts';
import { cachedRecords, parentsInMetadataOf, type RecordInformers } from './cached-records.ts';
import { Listeners } from './listeners.ts';

/** A change to one namespace's part of the structure. */
export interface NamespaceChange {
  readonly name: string;
  /** Whether it bears on the namespaces below as well. */
  readonly isInherited: boolean;
  /** The namespaces that may have gained or lost a child or an anchor. */
  readonly parents: readonly string[];
}

/** The cluster-wide watches: namespaces, HNC's kinds, and the watcher's own bindings. */
export class TreeWatch {
  readonly changes = new Listeners<[NamespaceChange]>();
  /** Called when anything at all may be different. */
  readonly resets = new Listeners();
  /** Called when an anchor that was forbidden may no longer be. */
  readonly anchorRechecks = new Listeners();
  readonly #informers: RecordInformers & { access: Informer<RoleBinding> };
  readonly #records: Records;
  readonly #settings: LiveSettings;

  /** `cache` covers all namespaces, and closing it ends this. */
  constructor(cache: Cache, settings: LiveSettings) {
    const named = (name: string) => ({ fieldSelector: `metadata.name=${name}` });
    this.#settings = settings;
    this.#informers = {
      namespaces: cache.watch(Namespace),
      hierarchies: cache.watch(HierarchyConfiguration),
      anchors: cache.watch(SubnamespaceAnchor),
      clusterBindings: cache.watch(ClusterRoleBinding),
      hierarchyCrd: cache.watch(CustomResourceDefinition, {
        ...named(hierarchyCrdName),
        metadataOnly: true,
      }),
      access: cache.watch(RoleBinding, named(watcherName)),
    };
    this.#records = cachedRecords(this.#informers);
  }

  /** Waits for the first lists, and from then on reports changes. Read nothing before it resolves. */
  async start(signal: AbortSignal): Promise<void> {
    await Promise.all(this.#all().map((informer) => informer.synced({ signal })));
    const { namespaces, hierarchies, anchors, clusterBindings, hierarchyCrd, access } =
      this.#informers;
    const reset = () => this.resets.call();

    follow(namespaces, (object, states, type) => {
      const parents = states.flatMap(parentsInMetadataOf);
      this.changes.call({ name: object.metadata.name, isInherited: true, parents });
      if (type === 'delete') this.anchorRechecks.call();
    });
    follow(hierarchies, ({ metadata: { namespace: name = '' } }, states) => {
      const isInherited = specChanged(states);
      const parents = isInherited ? states.flatMap(({ spec }) => spec?.parent ?? []) : [];
      this.changes.call({ name, isInherited, parents: parents.filter(Boolean) });
      if (states.some(({ status }) => status?.conditions)) this.anchorRechecks.call();
    });
    follow(anchors, ({ metadata: { name, namespace = '' } }, states, type) => {
      const parents = type === 'update' ? [] : [namespace];
      this.changes.call({ name, isInherited: specChanged(states), parents });
    });
    follow(access, ({ metadata: { namespace: name = '' } }) => {
      this.changes.call({ name, isInherited: true, parents: [] });
    });
    follow(clusterBindings, () => this.anchorRechecks.call());
    follow(hierarchyCrd, reset);
    hierarchies.onStateChange(reset);
    anchors.onStateChange(reset);
    this.#settings.onChange(reset);
  }

  get forest(): Forest {
    return new Forest(this.#records, this.#settings.current);
  }

  /** Every namespace, and every name that an anchor asks for. */
  names(): Set<string> {
    const { namespaces, anchors } = this.#informers;
    const objects = [...namespaces.list(), ...anchors.list({ partial: true })];
    return new Set(objects.map(({ metadata }) => metadata.name));
  }

  /** The watcher's own binding in a namespace. */
  accessBindingIn(namespace: string): RoleBinding | undefined {
    return this.#informers.access.get({ namespace, name: watcherName });
  }

  /** Waits a short while for a write of a Namespace or of one of HNC's kinds to be seen. */
  async catchUp({ resource, namespace, resourceVersion: version }: Write): Promise<void> {
    const { namespaces, hierarchies, anchors } = this.#informers;
    const informer = [namespaces, hierarchies, anchors].find(
      (it) => it.resource?.apiVersion === resource.apiVersion && it.resource.kind === resource.kind,
    );
    await informer?.getFresh({ namespace, name: watcherName }, { version, waitMs: 2000 });
  }

  #all(): Pick<Informer<KubeObject>, 'synced'>[] {
    const { namespaces, hierarchies, anchors, clusterBindings, hierarchyCrd, access } =
      this.#informers;
    return [namespaces, hierarchies, anchors, clusterBindings, hierarchyCrd, access];
  }
}

/** Reports changes from now on. `states` is the object, and in an update what it was before. */
function follow<T extends KubeObject>(
  informer: Informer<T>,
  listener: (object: T, states: T[], type: CacheEvent<T>['type']) => void,
): void {
  informer.addEventHandler((event) => {
    const states = event.type === 'update' ? [event.object, event.old] : [event.object];
    if (!event.initial) listener(event.object, states, event.type);
  });
}

function specChanged([now, before]: { spec?: unknown }[]): boolean {
  return !before || !isDeepStrictEqual(now?.spec, before.spec);
}
