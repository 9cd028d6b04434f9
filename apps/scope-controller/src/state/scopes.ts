import { EventEmitter } from 'node:events';
import { versionReaches, type Cache, type Informer } from 'coppice/cache';
import { ConfigMap, RoleBinding, type KubeObject } from 'coppice/kube';
import { grantMarks, OperatorScope } from 'coppice/tenancy';
import type { SharedMap } from 'coppice/workqueue';
import { purposes, scopeKeyOn } from '../plan/bindings.ts';
import { scopeKey } from '../plan/effective-spec.ts';
import type { SettingsFollower } from './settings-follower.ts';

interface Events {
  /** A scope has come, changed or gone. */
  change: [key: string, now: OperatorScope | undefined, before: OperatorScope | undefined];
  /** Something has happened to the ConfigMap or the binding that a scope has beside it. */
  belongings: [key: string];
}

/**
 * The newest version seen of each OperatorScope, by the watch or in an answer. A namespace that is
 * delisted stays watched until it is forbidden, so that its scopes can be wound down in order.
 * `homes` names the watched namespaces, for a replica that starts after one has been delisted.
 */
export class Scopes extends EventEmitter<Events> {
  readonly #all = new Map<string, OperatorScope>();
  readonly #informer: Informer<OperatorScope>;
  readonly #informers: Pick<Informer<KubeObject>, 'addNamespace' | 'removeNamespace'>[];
  readonly #homes: SharedMap;

  constructor(cache: Cache, settings: SettingsFollower, homes: SharedMap) {
    super();
    this.#homes = homes;
    this.#informer = cache.watch(OperatorScope, { namespaces: [] });
    const belongings = [
      { kind: RoleBinding, purpose: purposes.home },
      { kind: ConfigMap, purpose: purposes.output },
    ].map(({ kind, purpose }) => {
      const labelSelector = `${grantMarks.label}=${purpose}`;
      return cache.watch<KubeObject>(kind, { namespaces: [], labelSelector, metadataOnly: true });
    });
    this.#informers = [this.#informer, ...belongings];

    this.#informer.addEventHandler(({ type, object }) => {
      if (type === 'add' || type === 'update') this.#keep(object);
      else this.#drop(scopeKey(object));
    });
    for (const informer of belongings) {
      informer.addEventHandler(({ type, object }) => {
        const key = scopeKeyOn(object);
        const isOwn = key?.startsWith(`${object.metadata.namespace ?? ''}/`);
        if (key && isOwn && type !== 'evict') this.emit('belongings', key);
      });
    }
    const letGoIfDone = (home: string | undefined) => {
      if (!home || settings.current.operatorNamespaces.has(home)) return;
      if (this.#informer.state(home) !== 'forbidden') return;
      for (const informer of this.#informers) informer.removeNamespace(home);
      homes.set(home, undefined);
    };
    const follow = () => {
      for (const home of settings.current.operatorNamespaces) this.watch(home);
      for (const { namespace } of this.#informer.troubles()) letGoIfDone(namespace);
    };
    this.#informer.onStateChange(letGoIfDone);
    settings.on('change', follow);
    follow();
    homes.onChange((home, value) => {
      if (value !== undefined) this.watch(home);
    });
    for (const [home] of homes.entries()) this.watch(home);
  }

  /** By key. */
  get all(): ReadonlyMap<string, OperatorScope> {
    return this.#all;
  }

  watch(home: string): void {
    if (this.#informer.state(home) !== undefined) return;
    for (const informer of this.#informers) informer.addNamespace(home);
    if (this.#homes.get(home) === undefined) this.#homes.set(home, 'watched');
  }

  /** Takes note of a scope as the server has just given it. Only the watch adds and removes. */
  learn(scope: OperatorScope): void {
    if (this.#all.get(scopeKey(scope))?.metadata.uid === scope.metadata.uid) this.#keep(scope);
    else this.watch(scope.metadata.namespace ?? '');
  }

  /** Waits until every listed namespace has been read, or has failed to be. */
  settled(signal: AbortSignal): Promise<void> {
    return this.#informer.settled({ signal });
  }

  #keep(scope: OperatorScope): void {
    const key = scopeKey(scope);
    const before = this.#all.get(key);
    if (before && newest(before, scope) === before) return;
    this.#all.set(key, scope);
    this.emit('change', key, scope, before);
  }

  #drop(key: string): void {
    const before = this.#all.get(key);
    if (this.#all.delete(key)) this.emit('change', key, undefined, before);
  }
}

/** The later of two versions of a scope, or `a` if they are the same. */
export function newest(a: OperatorScope, b: OperatorScope): OperatorScope {
  return versionReaches(a.metadata.resourceVersion ?? '', b.metadata.resourceVersion ?? '') ? a : b;
}
