import { shortList } from '#base';
import { Denial, type AdmissionRequest } from 'coppice/controller';
import { ForbiddenError, InvalidError, ResourceQuota, stringifyJson } from 'coppice/kube';
import type { HierarchicalResourceQuota } from 'coppice/tenancy';
import { outsideTrees } from '../../admission/checks.ts';
import { confirmed } from '../../state/confirm.ts';
import type { WatcherState } from '../../state/watcher-state.ts';
import { isStricter, limitOf, maxLimitBytes, withinSize, type Limit } from '../plan/limits.ts';
import { parseQuantity } from '../plan/quantity.ts';
import type { ProposedChange } from './proposals.ts';

type BudgetRequest = AdmissionRequest<HierarchicalResourceQuota>;

/**
 * Throws `Denial` for a budget that could not be enforced. Who may write one is for the chart's
 * policy to say, so that a deletion does not need the watcher.
 */
export async function admitBudget(request: BudgetRequest, state: WatcherState): Promise<void> {
  const { namespace = '', object, client } = request;
  if (!object) return;
  const { limits } = state.budgeting;
  requireQuantities(object);
  const limit = limitOf(object);
  const [forest] = await Promise.all([
    confirmed(client, state.trees.forest, [namespace]),
    requireValidQuota(request, state.ownNamespace, limit),
  ]);
  if (!forest.has(namespace)) {
    // A restored budget, which has a status, may come before its namespace is back in a tree.
    if (!object.status) throw outsideTrees(forest.settings, namespace);
    request.warn(`this budget limits nothing until "${namespace}" is in a tree`);
    return;
  }

  const isOther = ({ holder, name }: Limit) => holder !== namespace || name !== limit.name;
  const all = [...limits.limitsOver(namespace, forest).filter(isOther), limit];
  if (withinSize(all).length < all.length) {
    const message = `the budgets that bind "${namespace}" would come to more than ${maxLimitBytes / 1024} KiB; use fewer budgets or keys`;
    throw new Denial(message, { code: 422 });
  }
}

/** The proposal for a new or stricter budget. Throws `Denial` if it is not allowed. */
export async function proposeBudget(
  request: BudgetRequest,
  state: WatcherState,
): Promise<ProposedChange | undefined> {
  const { namespace = '', object, oldObject, client } = request;
  const limit = object && limitOf(object);
  if (!limit || !isStricter(limit, oldObject && limitOf(oldObject))) return undefined;
  // The create of one that exists is about to fail.
  const stored = oldObject ? [] : state.budgeting.limits.storedLimitsOf(namespace);
  if (stored.some(({ name }) => name === limit.name)) return undefined;
  await admitBudget(request, state);
  const forest = await confirmed(client, state.trees.forest, [namespace]);
  return forest.has(namespace) ? { holders: [namespace], limit } : undefined;
}

function requireQuantities({ spec }: HierarchicalResourceQuota): void {
  const errors = Object.entries(spec?.hard ?? {}).flatMap(([key, value]) => {
    const quantity = parseQuantity(value);
    if (quantity && quantity.nanos >= 0n) return [];
    const rule = quantity ? 'greater than or equal to 0' : 'a quantity, such as 10, 500m or 2Gi';
    return `spec.hard[${key}]: Invalid value: ${stringifyJson(value).slice(0, 64)}: must be ${rule}`;
  });
  if (errors.length > 0) throw new Denial(shortList(errors), { code: 422 });
}

/** Asks the API server what it makes of the keys and the selector, by a dry run. */
async function requireValidQuota({ client }: BudgetRequest, namespace: string, limit: Limit) {
  const { apiVersion, kind } = ResourceQuota;
  const spec = { hard: limit.hard, scopeSelector: limit.scopeSelector };
  const quota = { apiVersion, kind, metadata: { namespace, name: 'coppice-dry-run' }, spec };
  try {
    await client.create(quota, { dryRun: true });
  } catch (error) {
    // Policies come after validation, so their refusal is a pass. The fence's is certain.
    if (error instanceof ForbiddenError) return;
    if (!(error instanceof InvalidError)) throw error;
    const causes = (error.details.causes ?? []).filter(({ field }) => field?.startsWith('spec'));
    const errors = causes.map(({ field = '', message = '' }) => `${field}: ${message}`);
    if (errors.length > 0) throw new Denial(shortList(errors), { code: 422 });
  }
}
