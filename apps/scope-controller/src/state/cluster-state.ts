import type { Cache, Informer } from 'coppice/cache';
import { RoleBinding } from 'coppice/kube';
import { subtreeOf, treeOf, type OperatorScope, type TreeFollower } from 'coppice/tenancy';
import type { SharedMap } from 'coppice/workqueue';
import { grantSelector, planAccessBinding, scopeKeyOn } from '../plan/bindings.ts';
import { namespaceStatusesOf } from '../plan/namespace-status.ts';
import { isUpToDate, type GrantInputs } from '../plan/grant.ts';
import { hintedPlacement, type Placement } from '../plan/placement.ts';
import { scopeKey, effectiveSpecOf, type EffectiveSpec } from '../plan/effective-spec.ts';
import { Occupancy } from './occupancy.ts';
import { Scopes } from './scopes.ts';
import type { SettingsFollower } from './settings-follower.ts';

type Sources = Pick<ClusterState, 'settings' | 'feed' | 'own'> & { readonly homes: SharedMap };

/**
 * What this replica believes, from the feed and its caches. It tells where there may be work, at
 * no cost to the API server. It is never the ground for a grant or a revocation.
 */
export class ClusterState {
  /** The controller's own namespace. */
  readonly own: string;
  readonly settings: SettingsFollower;
  readonly feed: TreeFollower;
  readonly scopes: Scopes;
  readonly occupancy: Occupancy;
  readonly bindings: Informer<RoleBinding>;

  constructor(cache: Cache, { settings, feed, own, homes }: Sources) {
    this.own = own;
    this.settings = settings;
    this.feed = feed;
    this.scopes = new Scopes(cache, settings, homes);
    this.occupancy = new Occupancy(cache);
    this.bindings = cache.watch(RoleBinding, { namespaces: [], labelSelector: grantSelector });
  }

  effectiveSpecOf(scope: OperatorScope): EffectiveSpec {
    return effectiveSpecOf(scope, this.settings.current);
  }

  /** While the tree is unknown, so is the placement of any namespace but a listed one. */
  placementOf(name: string): Placement | undefined {
    const { current } = this.settings;
    const tree = this.feed.tree ?? (current.namespaces.has(name) ? treeOf() : undefined);
    return tree && hintedPlacement(name, tree, current);
  }

  /** Every namespace that `scope` may want, or has on record. */
  candidatesOf(scope: OperatorScope): Set<string> {
    const { subtrees = [], namespaces = [] } = scope.spec;
    const below = subtreeOf(this.feed.tree ?? treeOf(), subtrees);
    return new Set([...subtrees, ...namespaces, ...below, ...namespaceStatusesOf(scope).keys()]);
  }

  inputsOf(scope: OperatorScope, placement: Placement): GrantInputs {
    const key = scopeKey(scope);
    const terms = this.effectiveSpecOf(scope);
    return {
      scope: key,
      terms,
      placement,
      entry: namespaceStatusesOf(scope).get(placement.name) ?? {},
      bindings: this.#bindingsIn(placement.name)?.filter((it) => scopeKeyOn(it) === key) ?? [],
      occupied: this.occupancy.of(placement.name, terms.resources),
    };
  }

  /** Whether `scope` seems to need nothing in the namespace. */
  isUpToDateFor(scope: OperatorScope, name: string): boolean {
    const placement = this.placementOf(name);
    return placement !== undefined && isUpToDate(this.inputsOf(scope, placement));
  }

  /** Whether the namespace seems to need nothing at all: no scope does, and no binding is stray. */
  isUpToDate(name: string): boolean {
    const bindings = this.#bindingsIn(name);
    const placement = this.placementOf(name);
    if (!bindings || !placement) return false;
    const isStray = (key: string | undefined) => key !== undefined && !this.scopes.all.has(key);
    return (
      !bindings.map(scopeKeyOn).some(isStray) &&
      planAccessBinding(placement, bindings, { own: this.own, wanted: true }).length === 0 &&
      this.scopes.all.values().every((scope) => isUpToDate(this.inputsOf(scope, placement)))
    );
  }

  /** Starts or stops the watches in a namespace, as the scopes' statuses call for. */
  cover(name: string): void {
    const present = [...this.scopes.all.values()].flatMap((scope) => {
      const state = namespaceStatusesOf(scope).get(name)?.state;
      return state ? { state, terms: this.effectiveSpecOf(scope) } : [];
    });
    if (present.length === 0) this.bindings.removeNamespace(name);
    else if (this.bindings.state(name) === undefined) this.bindings.addNamespace(name);
    const waiting = present.filter(({ state, terms }) => terms.onDemand || state === 'held');
    this.occupancy.cover(
      name,
      waiting.flatMap(({ terms }) => terms.resources),
    );
  }

  #bindingsIn(namespace: string): RoleBinding[] | undefined {
    return this.bindings.state(namespace) === 'synced'
      ? this.bindings.list({ namespace })
      : undefined;
  }
}
