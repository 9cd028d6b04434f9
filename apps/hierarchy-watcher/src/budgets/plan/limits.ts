import { createHash } from 'node:crypto';
import { hnc, type HierarchicalResourceQuota, type ScopeSelector } from 'coppice/tenancy';
import { amountOf, amountsFor, lowest, parseQuantity, roundUpToMilli } from './quantity.ts';
import type { Amounts } from './quantity.ts';

/** What one budget allows, in the form in which it is enforced. */
export interface Limit {
  /** The namespace that holds the budget. */
  readonly holder: string;
  readonly name: string;
  /** The name of the ResourceQuota that counts for it in each namespace. */
  readonly quota: string;
  readonly hard: Amounts;
  readonly scopeSelector?: ScopeSelector;
}

/** The most that the budgets above one namespace may come to as JSON. They go into an annotation. */
export const maxLimitBytes = 64 * 1024;

/** A key whose amount is no quantity is left out: only a budget that missed admission has one. */
export function limitOf({ metadata, spec = {} }: HierarchicalResourceQuota): Limit {
  const { namespace: holder = '', name } = metadata;
  const valid = Object.entries(spec.hard ?? {}).filter(([, it]) => parseQuantity(it));
  const given = Object.fromEntries(valid.map(([key, it]) => [key, String(it)]));
  const hard = amountsFor(Object.keys(given), (key) => roundUpToMilli(amountOf(given, key)));
  const matchExpressions = spec.scopeSelector?.matchExpressions?.map(
    ({ scopeName, operator, values }) => ({
      scopeName,
      operator,
      ...(values?.length && { values }),
    }),
  );
  if (!matchExpressions?.length) return { holder, name, quota: hnc.quotaName, hard };

  // Kubernetes does not count again when a selector changes, so another selector gets another quota.
  const identity = JSON.stringify([holder, name, matchExpressions]);
  const hash = createHash('sha256').update(identity).digest('hex').slice(0, 16);
  const label = `${holder}-${name}`.slice(0, 100).replaceAll('.', '-');
  const quota = `${hnc.quotaName}-${label}-${hash}`;
  return { holder, name, quota, hard, scopeSelector: { matchExpressions } };
}

/** One holder's limits, sorted, with the versions of one budget joined into the strictest. */
export function strictest(limits: readonly Limit[]): Limit[] {
  const joined = new Map<string, Limit>();
  for (const limit of limits) {
    const key = `${limit.name} ${limit.quota}`;
    const other = joined.get(key);
    joined.set(key, other ? { ...limit, hard: lowest([limit.hard, other.hard]) } : limit);
  }
  return [...joined]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([, limit]) => limit)
    .filter(({ hard }) => Object.keys(hard).length > 0);
}

/** Whether `limit` refuses anything that `before` allows. */
export function isStricter(limit: Limit, before: Limit | undefined): boolean {
  return Object.keys(limit.hard).some((key) => {
    const old = before?.quota === limit.quota ? parseQuantity(before.hard[key]) : undefined;
    return !old || amountOf(limit.hard, key).nanos < old.nanos;
  });
}

/** Those of `limits`, from the first on, that fit. No budget can thus crowd out one above it. */
export function withinSize(limits: readonly Limit[]): Limit[] {
  let bytes = 0;
  return limits.filter((it) => (bytes += JSON.stringify(it).length) <= maxLimitBytes);
}

export function keysOf(limits: readonly Pick<Limit, 'hard'>[]): string[] {
  return [...new Set(limits.flatMap(({ hard }) => Object.keys(hard)))].sort();
}

/** The keys of which nine tenths or more are used. A limit of zero is a ban, and is never near. */
export function nearlyUsedKeys({ hard }: Pick<Limit, 'hard'>, used: Amounts): string[] {
  return Object.keys(hard).filter((key) => {
    const { nanos } = amountOf(hard, key);
    return nanos > 0n && amountOf(used, key).nanos * 10n >= nanos * 9n;
  });
}
