import { Listeners } from '#base';
import type { CacheEvent } from 'coppice/cache';
import type { KeyedControllerOptions } from 'coppice/controller';
import { parseKey, type RoleBinding } from 'coppice/kube';
import type { Logger } from 'coppice/telemetry';
import type { OperatorScope } from 'coppice/tenancy';
import { isSameBinding } from '../plan/bindings.ts';
import { revisionOf } from '../plan/effective-spec.ts';
import { hasUnnamedProblems } from '../plan/limits.ts';
import { changedNamespaces } from '../plan/status-entry.ts';
import { isProgressing } from '../plan/status.ts';
import type { ClusterState } from './cluster-state.ts';

/** A namespace that may need a run. With `scope`, only that scope's plan can have changed. */
type NamespaceTrigger = [name: string, priority?: 'low', scope?: OperatorScope];

/** Which of the affected namespaces and scopes a controller runs for: none by default. */
interface KeyFilter {
  namespace?: (name: string, scope?: OperatorScope) => boolean;
  scope?: (key: string) => boolean;
  afterMs?: number;
}

/**
 * Says which namespaces and scopes each change of the state affects. Every replica sees every
 * change, so one whose cache is behind may skip a key: it will queue the key itself later.
 */
export class Triggers {
  readonly #state: ClusterState;
  readonly #namespaces: Listeners<NamespaceTrigger>;

  constructor(state: ClusterState, log: Logger) {
    const { scopes, bindings, feed } = state;
    this.#state = state;
    this.#namespaces = new Listeners(log);
    const notify = (...trigger: NamespaceTrigger) => {
      state.updateWatches(trigger[0]);
      this.#namespaces.emit(...trigger);
    };
    // The end of a first list triggers the namespace anyway.
    const notifyUnlessListing = (name: string) => {
      state.updateWatches(name);
      if (bindings.state(name) !== 'syncing') this.#namespaces.emit(name);
    };
    const notifyAll = (names: Iterable<string> = []) => {
      for (const key of scopes.all.keys()) scopes.needsRun.emit(key);
      for (const trigger of this.#everyNamespace(names)) notify(...trigger);
    };

    scopes.changes.add((key, now, before) => {
      const isRevised = now && (!before || needsReview(now, before));
      if (!now || isRevised || needsRun(state, now)) scopes.needsRun.emit(key);
      if (isRevised) for (const name of state.candidatesOf(now)) notify(name, 'low', now);
      if (before) for (const name of changedNamespaces(before, now)) notifyUnlessListing(name);
    });
    state.settings.onChange(notifyAll);
    state.occupancy.changes.add(notifyUnlessListing);
    bindings.addEventHandler((event) => {
      if (isDrift(event)) notify(event.object.metadata.namespace ?? '');
    });
    bindings.onStateChange((name, streamState) => {
      if (name && streamState !== 'disconnected') notify(name);
    });
    let hasTree = feed.tree !== undefined;
    feed.onStale(notifyAll);
    feed.onChange((names) => {
      if (hasTree) for (const name of names) notify(name);
      else notifyAll(names);
      hasTree = true;
    });
  }

  /** The `sources` and `keys` of a controller. */
  select(filter: KeyFilter): Pick<KeyedControllerOptions, 'sources' | 'keys'> {
    const { scopes, feed } = this.#state;
    const { afterMs } = filter;
    return {
      sources: [
        ({ enqueue }) =>
          this.#namespaces.add((name, priority, scope) => {
            if (filter.namespace?.(name, scope)) enqueue({ name }, { priority, afterMs });
          }),
        ({ enqueue }) =>
          scopes.needsRun.add((key) => {
            if (filter.scope?.(key)) enqueue(parseKey(key), { afterMs });
          }),
      ],
      keys: () => [
        ...this.#everyNamespace(feed.tree?.keys() ?? []).flatMap(([name, , scope]) =>
          filter.namespace?.(name, scope) ? [{ name }] : [],
        ),
        ...[...scopes.inventory.union(scopes.all)].filter((it) => filter.scope?.(it)).map(parseKey),
      ],
    };
  }

  /** Each scope's candidates, then `names` and the listed namespaces, which may have stray bindings. */
  *#everyNamespace(names: Iterable<string>): Generator<NamespaceTrigger> {
    const { scopes, settings } = this.#state;
    for (const scope of scopes.all.values()) {
      for (const name of this.#state.candidatesOf(scope)) yield [name, 'low', scope];
    }
    for (const name of [...names, ...settings.current.namespaces]) yield [name, 'low'];
  }
}

/** Whether a scope's effective spec has changed, or its status has room for problems again. */
function needsReview(now: OperatorScope, before: OperatorScope): boolean {
  const hasRoomAgain = hasUnnamedProblems(before) && !hasUnnamedProblems(now);
  return hasRoomAgain || revisionOf(now) !== revisionOf(before);
}

/** Whether a scope whose status has changed needs a run of its own. */
function needsRun(state: ClusterState, scope: OperatorScope): boolean {
  const { deleted, roles } = state.effectiveSpecOf(scope);
  return deleted || roles.length === 0 || isProgressing(scope);
}

function isDrift(event: CacheEvent<RoleBinding>): boolean {
  if (event.type === 'evict' || event.initial) return false;
  // A change of witness would otherwise cut short the backoff of the run that made it.
  return event.type !== 'update' || !isSameBinding(event.old, event.object);
}
