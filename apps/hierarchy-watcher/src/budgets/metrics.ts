import type { Metrics } from 'coppice/telemetry';
import type { WatcherState } from '../state/watcher-state.ts';
import { accountOf } from './plan/ledger.ts';
import { amountOf, one } from './plan/quantity.ts';

/** Tenants make budgets, so the number of series is bounded. */
const maxSeries = 5000;

/** The gauges of the budgets. Only the leader has them, so none is counted twice. */
export function exportBudgetGauges(metrics: Metrics, state: WatcherState): Disposable {
  const labels = ['holder', 'budget', 'resource'] as const;
  const helps = { used: "A budget's total over its subtree.", hard: "A budget's limit." };
  const stack = new DisposableStack();
  for (const field of ['used', 'hard'] as const) {
    const spec = { name: `coppice_hierarchy_budget_${field}`, help: helps[field], labels };
    stack.use(
      metrics.gauge(spec, (set) => {
        for (const { holder, budget, resource, [field]: amounts } of series(state).take(
          maxSeries,
        )) {
          const value = Number(amountOf(amounts, resource).nanos) / Number(one.nanos);
          set({ holder, budget, resource }, value);
        }
      }),
    );
  }
  return stack;
}

/** Each key of each budget, the highest in its tree first. */
function* series({ trees: { forest }, budgeting: { limits, ledgers } }: WatcherState) {
  const holders = Array.from(limits.holders(), (it) => [it, forest.lineageOf(it).length] as const);
  for (const [holder] of holders.sort(([, a], [, b]) => a - b)) {
    for (const { name: budget, quota, hard } of limits.storedLimitsOf(holder)) {
      const used = accountOf(ledgers.get(holder), quota)?.used;
      for (const resource of Object.keys(hard)) yield { holder, budget, resource, hard, used };
    }
  }
}
