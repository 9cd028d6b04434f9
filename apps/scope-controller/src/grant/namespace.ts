import { sleep } from '#base';
import { ForbiddenError, NotFoundError, type KubeClient } from 'coppice/kube';
import type { Run, RunResult } from 'coppice/workqueue';
import { clientFor, type Parts } from '../parts.ts';
import { isSameEntry } from '../plan/entries.ts';
import { planGrant } from '../plan/grant.ts';
import { confirmedPlace, selects } from '../plan/place.ts';
import { scopeKey } from '../plan/terms.ts';
import type { View } from '../view/view.ts';
import { ForbiddenNamespaceError, Outcomes } from './outcomes.ts';
import { settleSite } from './site.ts';
import { readSite, type Site } from './survey.ts';

/** How long a first run waits for the root's RoleBinding to be copied to a new namespace. */
const arrivalMs = 500;

/**
 * Brings one namespace in line with every scope. The key is the namespace, and not the scope as
 * well, because all its grants share the controller's hold.
 */
export async function reconcileNamespace(parts: Parts, run: Run): Promise<RunResult | undefined> {
  const { view } = parts;
  if (view.isSettled(run.key)) return undefined;
  const client = clientFor(parts, run);
  const outcomes = new Outcomes(parts, run);
  const site = await enter(parts, run, client);
  if (site instanceof Error) await settleFromOutside(view, outcomes, run.key, site);
  else await settleSite({ ...parts, client, outcomes }, site);
  outcomes.throwIfFailed();
  return site instanceof Error ? undefined : nextLook(view, site);
}

/** Reads the namespace, or gives the refusal. */
async function enter({ view, telemetry }: Parts, run: Run, client: KubeClient) {
  const { clock } = telemetry;
  const deadline = clock.now() + (run.failures === 0 ? arrivalMs : 0);
  for (let pauseMs = 2; ; pauseMs *= 1.5) {
    try {
      return await readSite(client, run.key);
    } catch (error) {
      if (!(error instanceof ForbiddenError || error instanceof NotFoundError)) throw error;
      const isWanted = hintedPlans(view, run.key).some(({ wanted }) => wanted);
      if (!isWanted || clock.now() >= deadline) return error;
      await sleep(clock, pauseMs, run.signal);
    }
  }
}

/**
 * With its hold in place the controller is never refused, so a refusal means that there is none.
 * Even so, a record is dropped only if the feed agrees that the namespace is no longer wanted.
 */
async function settleFromOutside(view: View, outcomes: Outcomes, name: string, refusal: Error) {
  const advice =
    'the scope controller cannot read it; does it exist, and has the RoleBinding ' +
    'coppice-scope-controller reached it?';
  await Promise.all(
    hintedPlans(view, name).map(({ scope, standing, plan, wanted }) =>
      outcomes.attempt(scopeKey(scope), async () => {
        if (wanted) throw new ForbiddenNamespaceError(advice, { cause: refusal });
        if (!isSameEntry(standing.entry, plan.entry)) await outcomes.record(scope, plan.entry);
      }),
    ),
  );
}

function hintedPlans(view: View, name: string) {
  const place = view.placeOf(name);
  if (!place) return [];
  return [...view.scopes.all.values()].map((scope) => {
    const standing = { ...view.standingOf(scope, place), bindings: [] };
    const plan = planGrant(standing);
    return { scope, standing, plan, wanted: !plan.certain || plan.entry.state !== undefined };
  });
}

/** When to look again, if no event will say that something has changed. */
function nextLook(view: View, { namespace }: Site): RunResult | undefined {
  const hint = view.placeOf(namespace.metadata.name);
  const place = confirmedPlace(namespace, view.settings.current);
  if (!hint || place.terminating) return undefined;
  // The feed can tell of a move before the tree labels do.
  if (hint.line.join() !== place.line.join()) return { requeueAfterMs: 1_000 };
  const isBlind = view.scopes.all
    .values()
    .some((scope) => selects(view.termsOf(scope), hint) === undefined);
  // The feed has no labels to give. All such polls together come to about 30 a second at most.
  return isBlind
    ? { requeueAfterMs: Math.max(5_000, 30 * (view.feed.tree?.size ?? 0)) }
    : undefined;
}
