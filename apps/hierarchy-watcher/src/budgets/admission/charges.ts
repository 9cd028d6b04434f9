import { sleep, systemClock } from '#base';
import { Denial, type AdmissionRequest } from 'coppice/controller';
import type { ResourceQuota } from 'coppice/kube';
import { budgetsOf } from 'coppice/tenancy';
import type { WatcherState } from '../../state/watcher-state.ts';
import { chargeOf, fittingPart, isOvertaken, refusalOf } from '../plan/charge.ts';
import { shortfallsOf, withReservation, type Charge } from '../plan/charge.ts';
import { accountOf, type Account, type Ledger } from '../plan/ledger.ts';
import type { Ledgers } from '../state/ledgers.ts';

/**
 * The longest wait for a budget that is being counted. The API server asks four times, and has only
 * five workers for the quotas of the whole cluster, so none is kept for long.
 */
const countingWaitMs = 500;
/** Time for the API server's own cache to show a narrowed quota, before it tries the batch again. */
const narrowingWaitMs = 200;

/** A ledger has changed since it was judged, and the charge no longer fits. */
class Outbid extends Error {}

/**
 * Judges the API server's update of a ResourceQuota's usage. It reserves the increase in the ledger
 * of each budget that the quota stands for, or throws `Denial`.
 */
export async function admitCharge(
  request: AdmissionRequest<ResourceQuota>,
  { trees: { forest }, budgeting: { ledgers, stored } }: WatcherState,
): Promise<void> {
  if (request.operation !== 'UPDATE' || request.dryRun) return;
  const { namespace = '', name, object, oldObject, signal } = request;
  if (budgetsOf(oldObject).length === 0) {
    // It is as HNC left it. In a tree, the API server's next try may find it taken over.
    if (!forest.has(namespace)) return;
    await sleep(systemClock, countingWaitMs, signal);
    throw notCounted(namespace);
  }
  // Any pod can reach a webhook, so only the increase is taken from the request.
  const quota = await stored.confirm(oldObject, signal);
  if (!quota) throw modified(name);
  const charge = chargeOf(quota, object);
  const keys = Object.keys(charge.after);
  const limiting = budgetsOf(quota).filter(({ hard }) =>
    keys.some((key) => Object.hasOwn(hard, key)),
  );
  const holders = [...new Set(limiting.map((it) => it.namespace))];
  const isCounted = () => holders.every((it) => countedAccount(ledgers.get(it), charge));
  await ledgers.until(isCounted, { signal, timeoutMs: countingWaitMs });

  for (;;) {
    const shortfalls = holders.flatMap((holder) =>
      shortfallsOf(holder, requireAccount(holder, ledgers.get(holder), charge), charge),
    );
    const [first] = shortfalls;
    const granted = first ? fittingPart(charge, shortfalls) : charge;
    if (granted && !(await reserve(ledgers, holders, granted, signal))) continue;
    if (!first) return;
    if (granted) await narrow(request, quota, granted, new Set(shortfalls.map((it) => it.key)));
    throw new Denial(refusalOf(first, shortfalls));
  }
}

/** Says whether `charge` is now reserved in every ledger. Where only some took it, it expires. */
async function reserve(ledgers: Ledgers, holders: string[], charge: Charge, signal: AbortSignal) {
  const reserveIn = (holder: string) =>
    ledgers.update(holder, (ledger) => {
      signal.throwIfAborted();
      const account = requireAccount(holder, ledger, charge);
      const isExceeded = shortfallsOf(holder, account, charge).some(
        (it) => it.requested.nanos > 0n,
      );
      if (isExceeded) throw new Outbid();
      const accounts = ledger?.accounts.map((it) =>
        it === account ? withReservation(it, charge) : it,
      );
      return ledger && accounts && { ...ledger, accounts };
    });
  try {
    await Promise.all(holders.map(reserveIn));
    return true;
  } catch (error) {
    if (error instanceof Outbid) return false;
    throw error;
  }
}

/**
 * A refusal fails a whole batch, and the API server then tries it again, request by request, against
 * the limits in the quota's status. So those are lowered to the part that fits. The leader lifts them.
 */
async function narrow(
  { client, log, signal }: AdmissionRequest<ResourceQuota>,
  quota: ResourceQuota,
  { version, after }: Charge,
  keys: ReadonlySet<string>,
): Promise<void> {
  const hard = Object.fromEntries(Object.entries(after).filter(([key]) => keys.has(key)));
  const patch = { metadata: { resourceVersion: version }, status: { hard } };
  await client
    .patch(quota, patch, { subresource: 'status' })
    .catch((err: unknown) => log.debug({ err }, 'a batch of requests was not split'));
  await sleep(systemClock, narrowingWaitMs, signal);
}

function countedAccount(ledger: Ledger | undefined, charge: Charge): Account | undefined {
  const account = accountOf(ledger, charge.quota);
  return account?.awaited.some((key) => Object.hasOwn(charge.after, key)) ? undefined : account;
}

function requireAccount(holder: string, ledger: Ledger | undefined, charge: Charge): Account {
  const account = countedAccount(ledger, charge);
  if (!account) throw notCounted(holder);
  if (!isOvertaken(account, charge)) return account;
  throw modified(charge.quota);
}

function modified(quota: string): Denial {
  return new Denial(`the quota ${quota} has been modified; try again`, { code: 409 });
}

function notCounted(namespace: string): Denial {
  const message = `the hierarchical quota of namespace "${namespace}" is still being counted; try again in a moment`;
  return new Denial(message, { code: 503 });
}
