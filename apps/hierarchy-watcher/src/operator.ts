import { untilAborted } from '#base';
import { allNamespaces } from 'coppice/cache';
import { followSettings, Operator } from 'coppice/controller';
import type { Environment } from 'coppice/kube';
import { pathKeyController } from './admission/path-key.ts';
import { admission } from './admission/webhooks.ts';
import { exportBudgetGauges } from './budgets/metrics.ts';
import { adoptBudgetCrd } from './budgets/reconcile/crd.ts';
import { ledgerController } from './budgets/reconcile/ledger.ts';
import { publishTrees } from './feed.ts';
import { exportGauges } from './metrics.ts';
import { watcherName } from './names.ts';
import { configurationController } from './reconcile/configuration.ts';
import { expiryController } from './reconcile/expiry.ts';
import { namespaceController } from './reconcile/namespace.ts';
import { revocationController } from './reconcile/revocations.ts';
import type { PendingNamespaces } from './reconcile/run.ts';
import { WarningEvents } from './reconcile/warnings.ts';
import { settingsConfigMap } from './settings.ts';
import { forgetWrites, openWatcherState, type WatcherState } from './state/watcher-state.ts';

interface ManageOptions {
  env: Environment;
  /** A run is aborted, and retried, after this long: one minute by default. */
  timeoutMs?: number;
  /** The heap for one tenant's objects of the propagated resources: a quarter by default. */
  tenantBytes?: number;
}

/**
 * The watcher in `manage` mode, not yet started. Every replica watches and answers the webhook. Only
 * the leader reconciles, so that no replica whose cache is behind can undo another's work. Its queues
 * are in memory, so that subnamespaces never wait for Redis.
 */
export function manageOperator({ env, timeoutMs = 60_000, tenantBytes }: ManageOptions): Operator {
  const opened = Promise.withResolvers<WatcherState>();
  let trees: WatcherState['trees'] | undefined;
  const tenantOf = (namespace: string) => trees?.tenantOf(namespace) ?? namespace;
  const operator = new Operator({
    name: watcherName,
    scope: allNamespaces,
    env,
    webhooks: admission(env, opened.promise),
    // Few lists at once, so that a restart leaves the API server room for new anchors.
    // Only propagated resources are parked: a tenant could else hide from the trees, or its budget.
    cache: { listConcurrency: 6, parkable: false, tenantOf, tenantBytes },
    // Short enough that a killed leader, even the only replica, leaves a gap below 10 s.
    lease: { durationMs: 6000, campaignAtStart: true },
  });
  const backoff = { baseMs: 20, maxMs: 30_000 };
  const common = { queue: 'leader', backoff, timeoutMs, cacheWaitMs: 2000 } as const;

  return operator.setup(async (runtime) => {
    const settings = followSettings(runtime, settingsConfigMap);
    operator.readyWhen(settings.problem);
    await settings.loaded();
    const state = await openWatcherState(runtime, settings);
    trees = state.trees;
    opened.resolve(state);
    void adoptBudgetCrd(runtime);

    const pending: PendingNamespaces = new Map();
    const warnings = new WarningEvents(runtime);
    runtime.cache.onRestore(() => {
      pending.clear();
      state.known.clear();
      forgetWrites(state);
    });
    operator
      .keyedController({ ...common, ...namespaceController(runtime, state, pending, warnings) })
      .keyedController({ ...common, ...revocationController(runtime, state, warnings) })
      .keyedController({ ...common, ...expiryController(runtime, state, warnings) })
      .keyedController({ ...common, ...configurationController(runtime, state) })
      .keyedController({ ...common, ...ledgerController(runtime, state, pending, warnings) })
      .keyedController({ ...common, ...pathKeyController(runtime) })
      .whileLeader(async (_, term) => {
        using _term = state.lease.during(term);
        using _quotas = state.budgeting.quotas.open();
        using _budgetGauges = exportBudgetGauges(runtime.telemetry.metrics, state);
        using _feed = publishTrees(state, runtime, term);
        using _gauges = exportGauges(runtime.telemetry.metrics, state, warnings);
        await untilAborted(term.signal);
        pending.clear();
        warnings.clear();
        forgetWrites(state);
      });
    return state.watched;
  });
}
