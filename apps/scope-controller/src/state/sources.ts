import type { CacheEvent } from 'coppice/cache';
import type { RoleBinding } from 'coppice/kube';
import type { OperatorScope } from 'coppice/tenancy';
import type { AddOptions, Workqueue } from 'coppice/workqueue';
import { isSameBinding } from '../plan/bindings.ts';
import {
  namespaceStatusesOf,
  isSameStatus,
  type NamespaceStatus,
} from '../plan/namespace-status.ts';
import { hasUnnamedProblems } from '../plan/limits.ts';
import { tenantAt } from '../plan/placement.ts';
import { isProgressing } from '../plan/status.ts';
import { revisionOf } from '../plan/effective-spec.ts';
import { Moves } from './moves.ts';
import type { ClusterState } from './cluster-state.ts';

const nothing: ReadonlyMap<string, NamespaceStatus> = new Map();

/**
 * Turns what the view hears into keys. A key is added only if the view shows work to do. Each
 * replica adds for itself, so a worker whose own view is behind may drop a key: it will hear later.
 */
export function connectTriggers(
  view: ClusterState,
  queues: { namespaces: Workqueue; scopes: Workqueue },
): Disposable {
  const add = (name: string, priority?: AddOptions['priority']) => {
    const placement = view.placementOf(name);
    queues.namespaces.add(name, { tenant: placement && tenantAt(placement), priority });
  };
  const check = (name: string, priority?: AddOptions['priority']) => {
    if (!view.isUpToDate(name)) add(name, priority);
  };
  /** For news that the end of a first list will bring up again. */
  const checkUnlessListing = (name: string) => {
    if (view.bindings.state(name) !== 'syncing') check(name);
  };
  const review = (key: string, scope: OperatorScope) => {
    queues.scopes.add(key);
    for (const name of view.candidatesOf(scope)) {
      view.cover(name);
      if (!view.isUpToDateFor(scope, name)) add(name, 'low');
    }
  };
  const reviewAll = () => {
    for (const [key, scope] of view.scopes.all) review(key, scope);
    // The feed never names these, and they may have the bindings of a scope that has gone.
    for (const name of view.settings.current.namespaces) check(name, 'low');
  };

  view.scopes.on('change', (key, now, before) => {
    if (now && (!before || needsReview(now, before))) review(key, now);
    else if (!now || needsAttention(view, now)) queues.scopes.add(key);
    for (const name of before
      ? differences(namespaceStatusesOf(before), now ? namespaceStatusesOf(now) : nothing)
      : []) {
      view.cover(name);
      checkUnlessListing(name);
    }
  });
  view.scopes.on('belongings', (key) => queues.scopes.add(key));
  view.settings.on('change', reviewAll);
  view.occupancy.on('change', checkUnlessListing);
  view.bindings.addEventHandler((event) => {
    if (isNews(event)) check(event.object.metadata.namespace ?? '');
  });
  view.bindings.onStateChange((name, state) => {
    if (name && state !== 'disconnected') check(name);
  });

  const moves = new Moves();
  let isFirstTree = true;
  const treeChanged = (changed: readonly string[]) => {
    const { tree } = view.feed;
    if (!tree) return;
    for (const name of moves.affectedBy(tree, changed)) check(name, isFirstTree ? 'low' : 'normal');
    if (isFirstTree) reviewAll();
    isFirstTree = false;
  };
  treeChanged([...(view.feed.tree?.keys() ?? [])]);

  const listeners = new DisposableStack();
  listeners.use(view.feed.onChange(treeChanged));
  listeners.use(queues.scopes.onReset(reviewAll));
  listeners.use(
    queues.namespaces.onReset(() => {
      for (const name of view.feed.tree?.keys() ?? []) check(name, 'low');
      reviewAll();
    }),
  );
  return listeners;
}

/** Whether a scope's terms have changed, or its status has room again for problems it left out. */
function needsReview(now: OperatorScope, before: OperatorScope): boolean {
  const hasRoomAgain = hasUnnamedProblems(before) && !hasUnnamedProblems(now);
  return hasRoomAgain || revisionOf(now) !== revisionOf(before);
}

/** Whether a scope whose status has changed needs a run of its own. */
function needsAttention(view: ClusterState, scope: OperatorScope): boolean {
  const { deleted, roles } = view.effectiveSpecOf(scope);
  return deleted || roles.length === 0 || isProgressing(scope);
}

function isNews(event: CacheEvent<RoleBinding>): boolean {
  if (event.type === 'evict' || event.initial) return false;
  // A change of witness would otherwise cut short the backoff of the run that made it.
  return event.type !== 'update' || !isSameBinding(event.old, event.object);
}

function* differences(
  a: ReadonlyMap<string, NamespaceStatus>,
  b: ReadonlyMap<string, NamespaceStatus>,
) {
  for (const [name, entry] of a) if (!isSameStatus(entry, b.get(name))) yield name;
  for (const name of b.keys()) if (!a.has(name)) yield name;
}
