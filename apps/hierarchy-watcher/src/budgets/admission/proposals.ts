import { randomUUID } from 'node:crypto';
import { Denial, type AdmissionRequest } from 'coppice/controller';
import type { KubeObject } from 'coppice/kube';
import { emptyLedger, type Proposal } from '../plan/ledger.ts';
import type { Ledgers } from '../state/ledgers.ts';

/** It leaves the other checks time within the 30 s that a webhook can have. */
const waitMs = 20_000;
const maxProposals = 100;

/**
 * Has the leader enforce a change before it is stored, so that it holds for the very next request.
 * If that takes too long, the change is admitted with a warning.
 */
export async function enforceFirst(
  { signal, warn }: Pick<AdmissionRequest<KubeObject>, 'signal' | 'warn'>,
  ledgers: Ledgers,
  holders: readonly string[],
  change: Pick<Proposal, 'limit' | 'move'>,
): Promise<void> {
  const id = randomUUID();
  const propose = (holder: string) =>
    ledgers.update(holder, (ledger = emptyLedger) => {
      if (ledger.proposals.length >= maxProposals) {
        const message = `${maxProposals} changes to the budgets of "${holder}" are under way; try again in a moment`;
        throw new Denial(message, { code: 429 });
      }
      return { ...ledger, proposals: [...ledger.proposals, { id, ...change, isInForce: false }] };
    });
  await Promise.all(holders.map(propose));
  const isWaitingIn = (holder: string) =>
    ledgers.get(holder)?.proposals.some((it) => it.id === id && !it.isInForce);
  if (await ledgers.until(() => !holders.some(isWaitingIn), { signal, timeoutMs: waitMs })) return;
  warn(
    'the budgets are not yet in force in every namespace; one that cannot take its ResourceQuota has an Event CannotEnforceBudget',
  );
}
