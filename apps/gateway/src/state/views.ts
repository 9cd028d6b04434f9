import { Listeners } from '#base';
import { allNamespaces, Cache } from 'coppice/cache';
import type { Resource } from 'coppice/kube';
import type { Context } from '../context.ts';
import { InformerFeed } from '../feeds/informer-feed.ts';
import { NamespaceFeed } from '../feeds/namespace-feed.ts';
import { TableClient } from '../feeds/table-client.ts';
import { Encoder } from '../plan/encoder.ts';
import { isTable, type Selection } from '../plan/query.ts';
import { Refusal } from '../plan/refusal.ts';
import { isNamespaces } from '../plan/target.ts';
import type { ScopeDetails } from './scope-details.ts';
import type { ShownObjects } from './shown-objects.ts';
import { ViewOpener, type SharedProgress } from './view-opener.ts';
import { View } from './view.ts';

/** One request's use of a view. A view that is in use is not dropped. */
export interface ViewUse extends Disposable {
  readonly view: View;
  /** When its streams began. */
  readonly startedAt: number;
}

interface SharedView {
  readonly view: View;
  readonly startedAt: number;
  readonly opened: Promise<void>;
  users: number;
  cancelDrop?: () => void;
}

/** How long the objects that an earlier process showed wait for their client to list again. */
const relistMs = 10 * 60_000;

/** Starts a view when it is first asked for, and drops it when nobody uses it. */
export class Views implements AsyncDisposable {
  /** The scope, with which new views begin. */
  readonly namespaces = new Set<string>();
  /** Are told when the state of a namespace that is pending in an open view may have changed. */
  readonly stateListeners: Listeners<[namespace: string]>;
  readonly shown: ShownObjects;
  readonly #context: Context;
  readonly #details: ScopeDetails;
  readonly #isInherited: boolean;
  readonly #cache: Cache;
  readonly #shared = new Map<string, SharedView>();
  /** The keys of an earlier process's views that have yet to open in this one. */
  readonly #awaited: Set<string>;
  readonly #progress: SharedProgress = { syncedAt: -Infinity };
  #cancelWait: (() => void) | undefined;

  constructor(context: Context, details: ScopeDetails, shown: ShownObjects, isInherited: boolean) {
    this.shown = shown;
    this.#awaited = new Set(shown.views());
    this.#context = context;
    this.#details = details;
    this.#isInherited = isInherited;
    this.stateListeners = new Listeners(context.log);
    // Every informer names its own namespaces, so nothing is ever read across the cluster.
    this.#cache = new Cache({
      client: context.client,
      telemetry: context,
      namespaces: allNamespaces,
      tenantBytes: context.limits.tenantBytes,
      totalBytes: context.limits.totalBytes,
      tenantOf: (namespace) => shown.shares.tenantOf(namespace),
    });
    // What was shown stays, so that a namespace which cannot be read again is not taken for empty.
    this.#cache.onRestore(() => {
      for (const view of this.all) view.close('resource versions went backwards');
    });
  }

  get all(): View[] {
    return Array.from(this.#shared.values(), ({ view }) => view);
  }

  get open(): View[] {
    return this.all.filter((view) => view.isOpen);
  }

  /** The views of a resource, in any version. */
  of({ group, resource }: Pick<Resource, 'group' | 'resource'>): View[] {
    const found: View[] = [];
    for (const { view } of this.#shared.values())
      if (view.resource.group === group && view.resource.resource === resource) found.push(view);
    return found;
  }

  isOpen(resource: Resource, selection: Selection): boolean {
    return this.#shared.get(keyFor(resource, selection))?.view.isOpen ?? false;
  }

  /**
   * Resolves once the view answers. Rejects with the API server's error if no namespace can be read,
   * and with a `Refusal` if there are too many views.
   */
  async use(resource: Resource, selection: Selection): Promise<ViewUse> {
    const { clock, limits } = this.#context;
    const key = keyFor(resource, selection);
    const shared = this.#shared.get(key) ?? this.#start(key, resource, selection);
    const { view, startedAt } = shared;
    shared.users++;
    shared.cancelDrop?.();
    await shared.opened;
    this.#awaited.delete(key);
    const closeUnused = this.#closeUnused.bind(this);
    return {
      view,
      startedAt,
      [Symbol.dispose]() {
        view.usedAt = clock.now();
        if (--shared.users > 0 || view.isClosed) return;
        shared.cancelDrop = clock.after(limits.idleViewMs, () =>
          closeUnused(view, 'nobody uses it'),
        );
      },
    };
  }

  /** Call it once clients can connect. */
  awaitRelists(): void {
    this.#cancelWait = this.#context.clock.after(relistMs, () => {
      this.#awaited.clear();
      this.release();
    });
  }

  /** Frees what closed views showed in namespaces of the scope, which can be read again. */
  release(): void {
    for (const view of this.shown.views()) {
      if (this.#shared.has(view) || this.#awaited.has(view)) continue;
      for (const namespace of this.shown.namespacesOf(view))
        if (this.namespaces.has(namespace)) this.shown.clear({ view, namespace });
    }
  }

  /** Call it once the open views have dropped a namespace. It frees what closed ones showed there. */
  forget(namespace: string): void {
    for (const view of this.shown.views()) this.shown.clear({ view, namespace });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#cancelWait?.();
    for (const view of this.all) view.close('the gateway is stopping');
    await this.#cache[Symbol.asyncDispose]();
  }

  #start(key: string, resource: Resource, selection: Selection): SharedView {
    this.#makeRoom();
    const context = this.#context;
    const { client, clock } = context;
    const hasRows = isTable(selection.form) && !isNamespaces(resource);
    const tables = hasRows ? new TableClient(client, resource, selection) : undefined;
    const startedAt = clock.now();
    const view: View = new View(context, {
      key,
      shown: this.shown,
      resource,
      encoder: new Encoder(resource, selection.form, () => tables?.columns ?? []),
      openFeed: (listener) =>
        isNamespaces(resource)
          ? new NamespaceFeed(context, selection, listener)
          : new InformerFeed(
              { client: tables ?? client, cache: this.#cache, resource, selection },
              listener,
            ),
      onState: (namespace) => {
        if (view.isOpen) this.stateListeners.emit(namespace);
        else opener.recheck(namespace);
      },
      onKindGone: () => {
        if (!view.isClosed) this.#discard(key, 'the kind no longer exists');
      },
      onClose: () => {
        shared.cancelDrop?.();
        this.#shared.delete(key);
      },
    });
    const { namespaces } = this;
    const opener = new ViewOpener(context, {
      view,
      selection,
      namespaces,
      progress: this.#progress,
    });
    for (const namespace of namespaces) view.join(namespace);
    const opened = opener.open(this.#details, this.#isInherited).catch((error: unknown) => {
      view.close('it could not start');
      throw error;
    });
    const shared: SharedView = { view, startedAt, opened, users: 0 };
    this.#shared.set(key, shared);
    return shared;
  }

  #makeRoom(): void {
    const { views } = this.#context.limits;
    if (this.#shared.size < views) return;
    const unused = [...this.#shared.values()].filter(({ users }) => users === 0);
    const [oldest] = unused.sort((a, b) => a.view.usedAt - b.view.usedAt);
    if (!oldest)
      throw new Refusal(
        'too-many-views',
        `${views} different lists and watches of all namespaces are open, which is the limit`,
      );
    this.#closeUnused(oldest.view, 'it made way for another');
  }

  #closeUnused(view: View, why: string): void {
    view.close(why);
    this.release();
  }

  /** Closes a view whose objects no longer hold, not even those that are kept. */
  #discard(key: string, why: string): void {
    for (const namespace of this.shown.namespacesOf(key))
      this.shown.clear({ view: key, namespace });
    this.#shared.get(key)?.view.close(why);
  }
}

function keyFor(
  { apiVersion, resource }: Resource,
  { form, labelSelector, fieldSelector }: Selection,
): string {
  return JSON.stringify([apiVersion, resource, form, labelSelector, fieldSelector]);
}
