import type { Informer } from 'coppice/cache';
import type { Runtime } from 'coppice/controller';
import { RoleBinding } from 'coppice/kube';
import { type FeedFollower, type OperatorScope } from 'coppice/tenancy';
import { accessBinding, grantSelector, planAccessBinding, scopeKeyOn } from '../plan/bindings.ts';
import { effectiveSpecOf, isAccepted, scopeKey } from '../plan/effective-spec.ts';
import { isUpToDate, mayRevoke, type GrantInputs } from '../plan/grant.ts';
import { hintedPlacement, type Placement } from '../plan/placement.ts';
import { statusEntriesOf } from '../plan/status-entry.ts';
import type { GuardedSettings } from './guarded-settings.ts';
import { Occupancy } from './occupancy.ts';
import { Scopes } from './scopes.ts';

/**
 * What this replica knows from the feed and its cache. It says where there may be work, at no cost
 * to the API server. A grant or a revocation is always confirmed with the API server first.
 */
export class ClusterState {
  readonly controllerNamespace: string;
  readonly settings: GuardedSettings;
  readonly feed: FeedFollower;
  readonly scopes: Scopes;
  readonly occupancy: Occupancy;
  readonly bindings: Informer<RoleBinding>;
  /** Where `bindings` watches: every namespace that has grants. */
  readonly watchedNamespaces = new Set<string>();

  constructor(runtime: Runtime, settings: GuardedSettings, feed: FeedFollower) {
    this.controllerNamespace = runtime.namespace;
    this.settings = settings;
    this.feed = feed;
    this.scopes = new Scopes(runtime, settings);
    this.occupancy = new Occupancy(runtime);
    this.bindings = runtime.cache.watch(RoleBinding, {
      namespaces: [],
      labelSelector: grantSelector,
    });
  }

  effectiveSpecOf(scope: OperatorScope) {
    return effectiveSpecOf(scope, this.settings.current);
  }

  /** While the tree is unknown, so is the placement of any namespace but a listed one. */
  placementOf(name: string): Placement | undefined {
    const placement = hintedPlacement(name, this.settings.current, this.feed.tree);
    return this.feed.tree || placement.listed ? placement : undefined;
  }

  /** Every namespace that `scope` may want, or has in its status. */
  candidatesOf(scope: OperatorScope): Set<string> {
    const { subtrees = [], namespaces = [] } = scope.spec;
    const below = subtrees.flatMap((top) => [...(this.feed.tree?.namespacesUnder(top) ?? [])]);
    return new Set([...subtrees, ...namespaces, ...below, ...statusEntriesOf(scope).keys()]);
  }

  inputsOf(scope: OperatorScope, placement: Placement): GrantInputs {
    const key = scopeKey(scope);
    const effective = this.effectiveSpecOf(scope);
    return {
      scope: key,
      effective,
      placement,
      entry: statusEntriesOf(scope).get(placement.name) ?? {},
      bindings: this.#bindingsIn(placement.name)?.filter((it) => scopeKeyOn(it) === key) ?? [],
      occupied: this.occupancy.contains(placement.name, effective.resources),
    };
  }

  /** Whether the namespace seems to need no write: for `scope`, or else for any reason at all. */
  isUpToDate(name: string, scope?: OperatorScope): boolean {
    const placement = this.placementOf(name);
    if (!placement) return false;
    if (scope) return isUpToDate(this.inputsOf(scope, placement));
    const bindings = this.#bindingsIn(name);
    if (!bindings || this.#hasStrayBinding(name)) return false;
    const access = accessBinding(name, this.controllerNamespace);
    if (planAccessBinding(access, bindings, { ...placement, wanted: true }).length > 0)
      return false;
    return this.scopes.all.values().every((it) => isUpToDate(this.inputsOf(it, placement)));
  }

  /** Whether anything may have to be revoked in a namespace that has this placement. */
  mayRevoke(placement: Placement): boolean {
    const mayRevokeFor = (scope: OperatorScope) => mayRevoke(this.inputsOf(scope, placement));
    return this.#hasStrayBinding(placement.name) || this.scopes.all.values().some(mayRevokeFor);
  }

  /** Whether the namespace has grants, and the feed cannot rule out that one is to be revoked. */
  namespaceNeedsLeader(name: string): boolean {
    if (!this.watchedNamespaces.has(name)) return false;
    const placement = this.placementOf(name);
    return !placement || this.feed.isStale || this.mayRevoke(placement);
  }

  /** Whether a scope has yet to be released, or has grants and is missing from the inventory. */
  scopeNeedsLeader(key: string): boolean {
    const scope = this.scopes.all.get(key);
    const isInInventory = this.scopes.inventory.has(key);
    const isAcceptedScope = scope !== undefined && isAccepted(scope);
    const isActive = scope && this.effectiveSpecOf(scope).active;
    return isActive ? isAcceptedScope && !isInInventory : isAcceptedScope || isInInventory;
  }

  /** Starts or stops the watches in a namespace, to match the scopes' statuses. */
  updateWatches(name: string): void {
    const grants = [...this.scopes.all.values()].flatMap((scope) => {
      const state = statusEntriesOf(scope).get(name)?.state;
      return state ? { state, ...this.effectiveSpecOf(scope) } : [];
    });
    // Bindings that outlive their scope stay watched until they are removed.
    if (grants.length > 0 || this.#hasStrayBinding(name)) {
      this.watchedNamespaces.add(name);
      this.bindings.addNamespace(name);
    } else if (this.watchedNamespaces.delete(name)) this.bindings.removeNamespace(name);
    // Only these grants depend on whether a resource is there.
    const resources = grants.flatMap((it) =>
      it.onDemand || it.state === 'held' ? it.resources : [],
    );
    this.occupancy.setResources(name, resources);
  }

  #hasStrayBinding(namespace: string): boolean {
    const keys = this.#bindingsIn(namespace)?.map(scopeKeyOn) ?? [];
    return keys.some((key) => key !== undefined && !this.scopes.all.has(key));
  }

  #bindingsIn(namespace: string): RoleBinding[] | undefined {
    const isSynced = this.bindings.state(namespace) === 'synced';
    return isSynced ? this.bindings.list({ namespace }) : undefined;
  }
}
