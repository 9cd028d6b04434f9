import { isDeepStrictEqual } from 'node:util';
import type { KeyedControllerOptions, Runtime } from 'coppice/controller';
import { attempt, resultOf, type PendingNamespaces } from '../../reconcile/run.ts';
import { repeatMs, type WarningEvents } from '../../reconcile/warnings.ts';
import type { WatcherState } from '../../state/watcher-state.ts';
import { settleAccount } from '../plan/accounts.ts';
import { accountOf, type Account, type Ledger, type Proposal } from '../plan/ledger.ts';
import { keysOf, limitOf, nearlyUsedKeys, type Limit } from '../plan/limits.ts';
import { planStatus } from '../plan/status.ts';
import { expireReservations, liftNarrowing, requestRecounts } from './corrections.ts';
import { hasLasted, pollMs, reservationKey, runAgainIn, type LedgerRun } from './run.ts';
import { affectedLedgers } from './sources.ts';
import { forgetUnboundQuotas, totalsOf } from './totals.ts';

/** A proposal whose change has not been stored this long after it came into force was refused. */
const proposalMs = 10_000;
/** After this long with no further namespace counted, the rest are no longer waited for. */
const stallMs = 30_000;
/** A deleted ledger took its reservations along. Their charges get this long to show in the totals. */
const lostMs = 2000;
/** A stored budget that is still being counted after this long gets a Warning. */
const countingMs = 2000;

/** The controller that keeps each ledger's totals, and its budgets' status. Its keys are the holders. */
export function ledgerController(
  { telemetry: { clock } }: Runtime,
  state: WatcherState,
  pending: PendingNamespaces,
  warningEvents: WarningEvents,
): KeyedControllerOptions {
  const timers = new Map<string, LedgerRun['timers']>();
  return {
    name: 'budgets',
    concurrency: 16,
    sources: [affectedLedgers(state)],
    keys: () => Array.from(state.budgeting.limits.holders(), (name) => ({ name })),
    tenantOf: ({ name }) => state.trees.forest.tenantOf(name),
    async reconcile({ name }, { client, log, assertHeld }) {
      const run: LedgerRun = {
        ...{ name, state, forest: state.trees.forest, clock, log, client: client.with({}) },
        ...{ isNew: false, warnings: [], errors: [], pending, expired: new Set() },
        ...{ earlierTimers: timers.get(name) ?? new Map(), timers: new Map() },
      };
      if (!isComplete(run)) return resultOf(run);
      await expireReservations(run);
      await writeLedger(run, assertHeld);
      warnWhileCounting(run);
      if (run.timers.size > 0) timers.set(name, run.timers);
      else timers.delete(name);
      await Promise.all([writeStatus(run), liftNarrowing(run), requestRecounts(run)]);
      warningEvents.set(`${name}/budgets`, run.warnings);
      return resultOf(run, run.warnings.length > 0 ? repeatMs : undefined);
    },
  };
}

async function writeLedger(run: LedgerRun, assertHeld: () => void): Promise<void> {
  const { ledgers, quotas } = run.state.budgeting;
  const last = { wasComplete: false };
  await ledgers.update(run.name, (ledger) => {
    assertHeld();
    last.wasComplete = isComplete(run);
    return last.wasComplete ? settle(run, ledger) : ledger;
  });
  assertHeld();
  if (!ledgers.get(run.name)) quotas.settledHolders.delete(run.name);
  else if (last.wasComplete) quotas.settledHolders.add(run.name);
}

/** Whether the usage under a holder is known. A total that left any out would be too low. */
function isComplete(run: LedgerRun): boolean {
  const { limits, quotas } = run.state.budgeting;
  const hasScoped = limits.limitsOf(run.name).some(({ scopeSelector }) => scopeSelector);
  const isKnown = quotas.isComplete((it) => hasScoped && limits.isUnder(it, run.name, run.forest));
  if (!isKnown) runAgainIn(run, 100);
  return isKnown;
}

/** The ledger as it is to be. It reads all that it needs at one moment. */
function settle(run: LedgerRun, ledger: Ledger | undefined): Ledger | undefined {
  const { name: holder, state } = run;
  const { limits, quotas } = state.budgeting;
  const usages = quotas.usagesFor(holder);
  const wasLost = !ledger && usages.charged.size > 0;
  if (wasLost && !hasLasted(run, 'lost', lostMs)) return undefined;
  const byQuota = Map.groupBy(limits.limitsOf(holder), ({ quota }) => quota);
  forgetUnboundQuotas(run, byQuota);

  // An account with no limits lets the charges through until its last ResourceQuota has gone.
  const names = [...new Set([...byQuota.keys(), ...usages.quotaNames()])].sort();
  const accounts = names.map((quota) => {
    const account = accountOf(ledger, quota);
    const own = byQuota.get(quota) ?? [];
    const hasNewKeys = keysOf(own).some((key) => !account?.counted.includes(key));
    return settleAccount(account, {
      quota,
      limits: own,
      storedKeys: keysOf(limits.storedLimitsOf(holder).filter((it) => it.quota === quota)),
      usages: usages.named(quota),
      ...totalsOf(run, quota, own, account),
      isCounted: hasNewKeys && areInForce(run, own, holder),
      isExpired: (it) => run.expired.has(reservationKey(quota, it)),
    });
  });

  const isInForce = ({ limit, move }: Proposal) => {
    if (move) return areInForce(run, [...byQuota.values()].flat(), move.namespace);
    const counted = accounts.find(({ quota }) => quota === limit?.quota)?.counted;
    return keysOf(limit ? [limit] : []).every((key) => counted?.includes(key));
  };
  const open = new Set(limits.proposalsOf(holder).map(({ id }) => id));
  const proposals = (ledger?.proposals ?? []).flatMap((it) => {
    // It has been fulfilled, unless it shares this write and is not in the stored ledger yet.
    if (!open.has(it.id)) return isStored(run, it) ? [] : it;
    if (!it.isInForce) return { ...it, isInForce: isInForce(it) };
    return hasLasted(run, it.id, proposalMs) ? [] : it;
  });
  return accounts.length + proposals.length > 0 ? { accounts, proposals } : undefined;
}

function isStored({ name, state }: LedgerRun, { id }: Proposal): boolean {
  return state.budgeting.ledgers.get(name)?.proposals.some((it) => it.id === id) ?? false;
}

/**
 * Whether Kubernetes enforces `wanted` in `top` and all below it. A namespace in which no quota can
 * be written gets a Warning, and must not keep the others from being served for ever.
 */
function areInForce(run: LedgerRun, wanted: readonly Limit[], top: string): boolean {
  const { name: holder, forest, pending, state } = run;
  const { limits, quotas } = state.budgeting;
  const names = new Set(limits.namespacesUnder(top, forest));
  for (const [name, parent] of pending) if (names.has(parent)) names.add(name);
  const usages = quotas.usagesFor(holder);
  const lacking = [...names].filter((namespace) =>
    wanted.some(({ quota, hard }) => {
      const usage = usages.named(quota).get(namespace);
      const enforced = usage?.isDeleted ? [] : usage?.enforced.get(holder);
      return Object.keys(hard).some((key) => !enforced?.includes(key));
    }),
  );
  // A namespace that admission has read may be too new for this replica's cache.
  if (lacking.length === 0 && names.has(top)) return true;
  runAgainIn(run, pollMs);
  const subject = JSON.stringify([top, wanted.map(({ quota }) => quota)]);
  return hasLasted(run, subject, stallMs, lacking.length);
}

function isCounted({ hard }: Limit, account: Account | undefined): boolean {
  return Object.keys(hard).every((key) => account?.counted.includes(key));
}

/** Admission has warned whoever wrote the budget, but a pipeline shows that to nobody. */
function warnWhileCounting(run: LedgerRun): void {
  const { limits, ledgers } = run.state.budgeting;
  for (const budget of limits.budgetsIn(run.name)) {
    const limit = limitOf(budget);
    if (isCounted(limit, accountOf(ledgers.get(run.name), limit.quota))) continue;
    if (!hasLasted(run, `counting ${limit.name}`, countingMs)) continue;
    const message =
      'the namespaces that Kubernetes has yet to count are not limited; the status shows the limits once they are in force';
    run.warnings.push({ object: budget, reason: 'BudgetNotInForce', message });
  }
}

async function writeStatus(run: LedgerRun): Promise<void> {
  const { limits, ledgers } = run.state.budgeting;
  const writes = limits.budgetsIn(run.name).map(async (budget) => {
    const limit = limitOf(budget);
    const account = accountOf(ledgers.get(run.name), limit.quota);
    if (!isCounted(limit, account)) return;
    for (const key of nearlyUsedKeys(limit, account?.used ?? {})) {
      const message = `90% or more of the limit ${key}=${limit.hard[key] ?? ''} is used`;
      run.warnings.push({ object: budget, reason: 'BudgetNearlyUsed', message });
    }
    const status = planStatus(budget, account?.used);
    if (isDeepStrictEqual(status, budget.status ?? {})) return;
    const patch = [{ op: 'add', path: '/status', value: status }];
    await attempt(run, () => run.client.patch(budget, patch, { type: 'json' }));
  });
  await Promise.all(writes);
}
