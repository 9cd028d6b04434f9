import type { KeyedContext, KeyedControllerOptions, Runtime } from 'coppice/controller';
import { expiryOf, type SubnamespaceAnchor } from 'coppice/tenancy';
import { planExpiry } from '../plan/expiry.ts';
import { fullChildrenBelow } from '../plan/removal.ts';
import { confirmed } from '../state/confirm.ts';
import type { WatcherState } from '../state/watcher-state.ts';
import { isStale, staleRetryMs } from './run.ts';
import type { WarningEvents } from './warnings.ts';

/** The least time from the warning to the deletion, as for an anchor that fell due during an outage. */
const leastNoticeMs = 2000;
/** No event tells an anchor that is being kept that consent has come. */
const keptRecheckMs = 10_000;
/** Timers do not follow the wall clock, which may be set meanwhile. */
const longestWaitMs = 5 * 60_000;

/**
 * The controller that deletes expired anchors. Its keys are their names. It keeps no schedule: each
 * run reads the annotation again, so a restart loses nothing.
 */
export function expiryController(
  { telemetry: { clock } }: Runtime,
  { trees }: WatcherState,
  warningEvents: WarningEvents,
): KeyedControllerOptions {
  const expiring = (name: string) => trees.forest.records.anchorsNamed(name).filter(expiryOf);
  const warningsKey = (name: string) => `${name}/expiry`;
  return {
    name: 'expiries',
    sources: [
      ({ enqueue }) =>
        trees.changes.add(({ name }) => {
          if (expiring(name).length > 0) enqueue({ name });
          else warningEvents.set(warningsKey(name), []);
        }),
    ],
    keys: () =>
      [...trees.names()].filter((name) => expiring(name).length > 0).map((name) => ({ name })),
    tenantOf: ({ name }) => trees.forest.tenantOf(name),
    async reconcile({ name }, context) {
      const plans = expiring(name).map((anchor) => {
        const { warning, ...plan } = planExpiry(trees.forest, anchor, Date.now());
        return { ...plan, anchor, warning: warning && { ...warning, object: anchor } };
      });
      warningEvents.set(
        warningsKey(name),
        plans.flatMap(({ warning }) => warning ?? []),
      );
      const waits = plans.map(async ({ anchor, warning, isDue, nextInMs }) => {
        if (!isDue || !warning)
          return (
            nextInMs ?? (warning?.reason === 'CannotDeleteNamespace' ? keptRecheckMs : Infinity)
          );
        const warnedAt = warningEvents.recordedAt(warningsKey(name), warning) ?? clock.now();
        const noticeLeftMs = warnedAt + leastNoticeMs - clock.now();
        if (noticeLeftMs > 0) return noticeLeftMs;
        await deleteExpired(anchor, context);
        return staleRetryMs;
      });
      if (waits.length === 0) return undefined;
      return { requeueAfterMs: Math.ceil(Math.min(longestWaitMs, ...(await Promise.all(waits)))) };
    },
  };

  /** The server confirms the consent, and refuses the deletion if the anchor has been extended since. */
  async function deleteExpired(anchor: SubnamespaceAnchor, context: KeyedContext): Promise<void> {
    const client = context.client.with({});
    const { name, namespace: parent } = anchor.metadata;
    const { forest: cached } = trees;
    const below = [...fullChildrenBelow(cached, name), ...cached.childrenOf(name)].slice(0, 16);
    const forest = await confirmed(client, cached, [name, ...below]);
    if (!planExpiry(forest, anchor, Date.now()).isDue) return;
    try {
      await client.delete(anchor, { ifUnchanged: true });
      context.log.info({ namespace: name, parent }, 'deleted an anchor that has expired');
    } catch (error) {
      if (!isStale(error)) throw error;
    }
  }
}
