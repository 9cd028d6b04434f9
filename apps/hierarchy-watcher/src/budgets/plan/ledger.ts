import { tryParseJson } from '#base';
import { z } from 'zod';

const amounts = z.record(z.string(), z.string());
const expression = z.object({
  scopeName: z.string(),
  operator: z.string(),
  values: z.array(z.string()).optional(),
});

const reservation = z.object({
  namespace: z.string(),
  /** The version of the ResourceQuota that the charge replaces. At any later one it is over. */
  version: z.string(),
  /** The quota's usage if the charge is stored, for the keys that rise. */
  used: amounts,
  /** How much of that is in the account's total already. */
  inTotal: amounts,
});

const account = z.object({
  /** The name of the ResourceQuotas whose usage it adds up. */
  quota: z.string(),
  limits: z.array(z.object({ name: z.string(), hard: amounts })),
  /** The total over the subtree, as the leader last saw it. */
  used: amounts,
  /** By namespace, the part of `used` that is left in terminating ones. No quota shows it. */
  remains: z.record(z.string(), amounts).default({}),
  /** The keys for which every namespace has been counted. */
  counted: z.array(z.string()),
  /** The keys that a stored budget limits and that are not counted yet. Their charges must wait. */
  awaited: z.array(z.string()),
  /** At most one for each namespace. */
  reservations: z.array(reservation),
});

const proposal = z.object({
  id: z.string(),
  /** A new or stricter budget. */
  limit: z
    .object({
      holder: z.string(),
      name: z.string(),
      quota: z.string(),
      hard: amounts,
      scopeSelector: z.object({ matchExpressions: z.array(expression).optional() }).optional(),
    })
    .optional(),
  /** A namespace that is about to come under the holder's budgets, with all below it. */
  move: z.object({ namespace: z.string(), parent: z.string() }).optional(),
  isInForce: z.boolean(),
});

const ledger = z.object({ accounts: z.array(account), proposals: z.array(proposal) });

/** A charge that admission has allowed, and that the total may not include yet. */
export type Reservation = z.infer<typeof reservation>;
/** The budgets of one holder that one ResourceQuota counts for: all unscoped ones, or one scoped. */
export type Account = z.infer<typeof account>;
/** A change that is being admitted. It is enforced first, so that it holds once it is stored. */
export type Proposal = z.infer<typeof proposal>;
/**
 * What all replicas share about the budgets of one namespace, their holder. Any replica adds
 * reservations and proposals, and the leader writes the rest. An account's total plus its
 * reservations is never less than what the subtree's ResourceQuotas have been charged.
 */
export type Ledger = z.infer<typeof ledger>;

export const emptyLedger: Ledger = { accounts: [], proposals: [] };

/** A damaged ledger is an empty one: it admits nothing until the leader has counted again. */
export function parseLedger(text = ''): Ledger {
  return tryParseJson(ledger, text) ?? emptyLedger;
}

export function accountOf(ledger: Ledger | undefined, quota: string): Account | undefined {
  return ledger?.accounts.find((it) => it.quota === quota);
}
