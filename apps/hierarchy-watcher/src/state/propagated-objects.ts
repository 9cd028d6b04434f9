import { isDeepStrictEqual } from 'node:util';
import { Listeners } from '#base';
import type { Index, Informer, StreamState } from 'coppice/cache';
import type { LiveSettings, Runtime } from 'coppice/controller';
import type { Unstructured } from 'coppice/kube';
import { isRoleBindings, type PropagatedResource } from '../plan/resources.ts';
import { summarize, type ObjectSummary, type SummarySettings } from '../plan/summary.ts';
import { ParkedReservations } from './parked-reservations.ts';
import { ParkedSources, type ParkedSourcesOptions, type ReadSource } from './parked-sources.ts';
import type { TreeWatch } from './tree-watch.ts';
import { WatchOutages } from './watch-outages.ts';

/** A change among one namespace's objects. */
export interface ObjectChange {
  readonly namespace: string;
  /** Whether it affects the namespaces below as well. */
  readonly isInherited: boolean;
  /** Whether the objects have only now become known, or unknown. */
  readonly isListing: boolean;
  readonly affectsBindings: boolean;
}

/** What is watched in a namespace at all times: a leaf's RoleBindings, or all of a parent's resources. */
export type WatchLevel = 'leaf' | 'parent';

const manyWatches = 100;

interface ResourceWatch {
  readonly kind: PropagatedResource;
  readonly informer: Informer<ObjectSummary>;
  readonly outages: WatchOutages;
  readonly parked: ParkedSources;
}

/**
 * Summaries of the objects of the propagated resources, watched one namespace at a time. A namespace
 * is known only while its watch is synced, and so not while it is parked.
 */
export class PropagatedObjects {
  readonly changes: Listeners<[ObjectChange]>;
  /** Called with names that a RoleBinding may have stopped reserving. */
  readonly releasedNames: Listeners<[readonly string[]]>;
  readonly #runtime: Pick<Runtime, 'cache' | 'client' | 'telemetry' | 'signal'>;
  readonly #trees: Pick<TreeWatch, 'isServerAway' | 'tenantOf'>;
  readonly #settings: Pick<LiveSettings<SummarySettings>, 'current'>;
  readonly #watches = new Map<string, ResourceWatch>();
  readonly #levels = new Map<string, WatchLevel>();
  /** The resources that are watched in a leaf for now, because a copy is waiting for a change there. */
  readonly #extra = new Map<string, ReadonlySet<string>>();
  #bindings: Record<'byOrigin' | 'bySubject', Index<ObjectSummary>> | undefined;
  readonly #reservations = new ParkedReservations();
  /** The settings that the present summaries depend on. */
  #summarizedWith: unknown;

  constructor(
    runtime: Pick<Runtime, 'cache' | 'client' | 'telemetry' | 'signal'>,
    settings: Pick<LiveSettings<SummarySettings>, 'current'>,
    trees: Pick<TreeWatch, 'isServerAway' | 'tenantOf'>,
  ) {
    const { telemetry } = runtime;
    this.changes = new Listeners(telemetry.log);
    this.releasedNames = new Listeners(telemetry.log);
    this.#runtime = runtime;
    this.#trees = trees;
    this.#settings = settings;
  }

  /** Sets what is watched in a namespace. With no level, nothing is. */
  setLevel(namespace: string, level: WatchLevel | undefined): void {
    const before = this.#levels.get(namespace);
    if (level) this.#levels.set(namespace, level);
    else for (const map of [this.#levels, this.#extra]) map.delete(namespace);
    this.#rescope(namespace);
    if (before !== 'parent' || level === 'parent') return;
    this.changes.emit({ namespace, isInherited: true, isListing: true, affectsBindings: false });
  }

  levelOf(namespace: string): WatchLevel | undefined {
    return this.#levels.get(namespace);
  }

  /** The namespaces in which anything is watched at all times, with their levels. */
  levels(): MapIterator<[string, WatchLevel]> {
    return this.#levels.entries();
  }

  /** Watches these resources in a namespace, besides those of its level, until the next call. */
  setExtraWatches(namespace: string, kinds: readonly PropagatedResource[]): void {
    if (kinds.length > 0) this.#extra.set(namespace, new Set(kinds.map(({ name }) => name)));
    else if (!this.#extra.delete(namespace)) return;
    this.#rescope(namespace);
  }

  clearExtraWatches(): void {
    for (const namespace of this.#extra.keys()) this.setExtraWatches(namespace, []);
  }

  /** Moves the namespace's waiting lists ahead of the others. */
  prioritize(namespace: string): void {
    for (const { informer } of this.#watches.values()) informer.prioritize(namespace);
  }

  /**
   * Watches these resources and no others. An ignored one needs no watch. If the settings now make
   * other copies of the same objects, every watch starts again.
   */
  setResources(propagated: readonly PropagatedResource[]): void {
    const { noPropagationLabels, unpropagatedLabels, unpropagatedAnnotations } =
      this.#settings.current;
    const settings = [noPropagationLabels, unpropagatedLabels, unpropagatedAnnotations];
    const isSameSettings = isDeepStrictEqual(settings, this.#summarizedWith);
    this.#summarizedWith = settings;
    const wanted = propagated.filter(({ mode }) => mode !== 'Ignore');
    for (const [name, { kind, informer, parked }] of this.#watches) {
      const now = wanted.find((it) => it.name === name);
      if (isSameSettings && now?.resource.apiVersion === kind.resource.apiVersion) continue;
      informer[Symbol.dispose]();
      parked[Symbol.dispose]();
      this.#watches.delete(name);
    }
    for (const kind of wanted) {
      if (!this.#watches.has(kind.name)) this.#watches.set(kind.name, this.#watch(kind));
    }
  }

  /** The state of a watch, or `undefined` if there is none. */
  stateOf({ name }: PropagatedResource, namespace: string): StreamState | undefined {
    return this.#watches.get(name)?.informer.state(namespace);
  }

  /** A namespace's objects, or `undefined` unless they are watched and synced. */
  of({ name }: PropagatedResource, namespace: string): ObjectSummary[] | undefined {
    const informer = this.#watches.get(name)?.informer;
    return informer?.state(namespace) === 'synced' ? informer.list({ namespace }) : undefined;
  }

  /** A namespace's known objects of every resource, once no first list is under way there. */
  async allIn(namespace: string, signal: AbortSignal): Promise<ObjectSummary[]> {
    const watches = () => [...this.#watches.values()];
    this.prioritize(namespace);
    await Promise.allSettled(
      watches().map(({ informer }) => informer.settled({ namespace, signal })),
    );
    return watches().flatMap(({ kind }) => this.of(kind, namespace) ?? []);
  }

  /** A source in a namespace whose objects are not known. `read` must ask the server. */
  readSource(
    kind: PropagatedResource,
    { namespace, name }: { namespace: string; name: string },
    read: ReadSource,
  ): ReturnType<ReadSource> {
    return this.#watches.get(kind.name)?.parked.get(namespace, name, read) ?? read();
  }

  /** Whether a first list of a resource is under way in a namespace, or has yet to begin. */
  isListing(kind: PropagatedResource, namespace: string): boolean {
    return (this.stateOf(kind, namespace) ?? 'syncing') === 'syncing';
  }

  /** Whether a watch has only just broken. No change is reported if it is soon back, so ask again. */
  isReconnecting({ name }: PropagatedResource, namespace: string): boolean {
    return this.#watches.get(name)?.outages.isReconnecting(namespace) ?? false;
  }

  /** Whether many watches are reconnecting, as after a restart of the API server. */
  get isRecovering(): boolean {
    return this.#watches.values().some(({ outages }) => outages.size > manyWatches);
  }

  /** The watch of RoleBindings. It is replaced when the settings change what a summary holds. */
  get bindingInformer(): Informer<ObjectSummary> | undefined {
    return this.#watches.values().find(({ kind }) => isRoleBindings(kind))?.informer;
  }

  /** The RoleBindings that were copied from `origin`, wherever they are now. */
  bindingsFrom(origin: string): ObjectSummary[] {
    return this.#bindings?.byOrigin.get(origin) ?? [];
  }

  /** The RoleBindings, other than copies, that name a service account of `namespace`. */
  bindingsWithSubjectIn(namespace: string): ObjectSummary[] {
    const watched = this.#bindings?.bySubject.get(namespace) ?? [];
    return [...watched, ...this.#reservations.bindingsReserving(namespace)];
  }

  /** Whether a namespace was parked during the lists of the start, and may reserve names not yet known. */
  get isReadingReservations(): boolean {
    return this.#reservations.unread().some((it) => this.#hasBindingsParked(it));
  }

  #hasBindingsParked(namespace: string): boolean {
    return this.bindingInformer?.state(namespace) === 'parked';
  }

  #isWanted(kind: PropagatedResource, namespace: string): boolean {
    const level = this.#levels.get(namespace);
    if (level === 'parent' || (level && isRoleBindings(kind))) return true;
    return this.#extra.get(namespace)?.has(kind.name) ?? false;
  }

  #rescope(namespace: string): void {
    for (const watch of this.#watches.values()) {
      const { kind, informer, outages } = watch;
      if (this.#isWanted(kind, namespace)) informer.addNamespace(namespace);
      else {
        informer.removeNamespace(namespace);
        outages.forget(namespace);
        this.#recheckParking(watch, namespace);
      }
    }
  }

  #recheckParking({ kind, informer, parked }: ResourceWatch, namespace: string): void {
    parked.recheck(namespace);
    const state = informer.state(namespace);
    if (!isRoleBindings(kind) || (state !== 'synced' && state !== undefined)) return;
    const names = this.#reservations.release(namespace);
    if (names.length > 0) this.releasedNames.emit(names);
  }

  #watch(kind: PropagatedResource): ResourceWatch {
    const { cache, telemetry, signal } = this.#runtime;
    const { apiVersion, kind: kindName } = kind.resource;
    const affectsBindings = isRoleBindings(kind);
    const informer = cache.watch<ObjectSummary>(
      { apiVersion, kind: kindName },
      {
        namespaces: [...this.#levels.keys()].filter((it) => this.#isWanted(kind, it)),
        keepManagedFields: true,
        parkable: true,
        transform: (object) => summarize(object as Unstructured, this.#settings.current),
      },
    );
    if (affectsBindings) {
      this.#reservations.expect(this.#levels.keys());
      this.#bindings = {
        byOrigin: informer.index(({ copy }) => (copy ? [copy.origin] : [])),
        bySubject: informer.index(({ subjectNamespaces = [] }) => subjectNamespaces),
      };
    }
    informer.addEventHandler((event) => {
      const before =
        event.type === 'update' ? event.old : event.type === 'add' ? undefined : event.object;
      const after = event.type === 'add' || event.type === 'update' ? event.object : undefined;
      const { namespace = '' } = event.object.metadata;
      if (before?.subjectNamespaces) {
        if (event.type === 'evict' && informer.state(namespace) === 'parked')
          this.#reservations.keep(this.#trees.tenantOf(namespace), before);
        else this.releasedNames.emit(before.subjectNamespaces);
      }
      if (event.initial || event.type === 'evict') return;
      if (isDeepStrictEqual(meaningOf(before), meaningOf(after))) return;
      const isParent = affectsBindings || this.#levels.get(namespace) === 'parent';
      const isInherited = isParent && !isDeepStrictEqual(before?.source, after?.source);
      this.changes.emit({ namespace, isInherited, isListing: false, affectsBindings });
    });
    const outages = new WatchOutages(informer, {
      ...{ clock: telemetry.clock, signal },
      isParent: (namespace) => this.#levels.get(namespace) === 'parent',
      isServerAway: () => this.#trees.isServerAway,
      report: (namespace) =>
        this.changes.emit({ namespace, isInherited: true, isListing: true, affectsBindings }),
    });
    const parked = new ParkedSources(this.#runtime, {
      resource: kind.resource,
      reader: affectsBindings ? this.#reservationReader() : undefined,
      isParked: (namespace) => informer.state(namespace) === 'parked',
      report: (namespace) =>
        this.changes.emit({ namespace, isInherited: true, isListing: false, affectsBindings }),
    });
    const watch = { kind, informer, outages, parked };
    informer.onStateChange((namespace) => namespace && this.#recheckParking(watch, namespace));
    return watch;
  }

  #reservationReader(): ParkedSourcesOptions['reader'] {
    return {
      visit: (binding) => {
        const { namespace = '' } = binding.metadata;
        if (!this.#hasBindingsParked(namespace)) return;
        const summary = summarize(binding as Unstructured, this.#settings.current);
        this.#reservations.keep(this.#trees.tenantOf(namespace), summary);
      },
      stopWaiting: (namespace) => this.#reservations.stopWaiting(namespace),
    };
  }
}

/** A summary without its version, which a write of the status changes too. */
function meaningOf(summary: ObjectSummary | undefined): object | undefined {
  return summary && { ...summary, metadata: { ...summary.metadata, resourceVersion: '' } };
}
