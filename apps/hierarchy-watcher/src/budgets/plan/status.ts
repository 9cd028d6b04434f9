import type { HierarchicalResourceQuota } from 'coppice/tenancy';
import { limitOf } from './limits.ts';
import { amountOf, amountsFor, type Amounts } from './quantity.ts';

/** A budget's status, given the totals of its account. */
export function planStatus(
  budget: HierarchicalResourceQuota,
  totals: Amounts | undefined,
): NonNullable<HierarchicalResourceQuota['status']> {
  const { hard } = limitOf(budget);
  const keys = Object.keys(hard);
  if (keys.length === 0) return {};
  const used = amountsFor(keys, (key) => amountOf(totals, key));
  const summary = (ofLimits: boolean) =>
    keys
      .filter((key) => key.startsWith('limits.') === ofLimits)
      .map((key) => `${key}: ${used[key] ?? ''}/${hard[key] ?? ''}`)
      .join(', ');
  const [requestsSummary, limitsSummary] = [summary(false), summary(true)];
  return {
    hard: Object.fromEntries(keys.map((key) => [key, String(budget.spec?.hard?.[key])])),
    used,
    ...(requestsSummary && { requestsSummary }),
    ...(limitsSummary && { limitsSummary }),
  };
}
