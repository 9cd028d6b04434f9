import type { Runtime } from 'coppice/controller';
import type { TreeWatch } from '../../state/tree-watch.ts';
import { Ledgers } from './ledgers.ts';
import { LimitWatch } from './limit-watch.ts';
import { QuotaWatch } from './quota-watch.ts';
import { StoredQuotas } from './stored-quotas.ts';

/** What a replica knows of the budgets. */
export interface BudgetState {
  readonly ledgers: Ledgers;
  readonly limits: LimitWatch;
  readonly stored: StoredQuotas;
  /** It is empty except on the leader. */
  readonly quotas: QuotaWatch;
}

/** Resolves once the budgets and their ledgers are known. Rejects if the operator stops first. */
export async function openBudgetState(runtime: Runtime, trees: TreeWatch): Promise<BudgetState> {
  const ledgers = new Ledgers(runtime);
  const limits = new LimitWatch(runtime, trees, ledgers);
  await Promise.all([ledgers.start(), limits.start()]);
  return {
    ledgers,
    limits,
    stored: new StoredQuotas(runtime),
    quotas: new QuotaWatch(runtime, trees),
  };
}
