import { sleep } from '#base';
import { ForbiddenError, NotFoundError, type KubeClient } from 'coppice/kube';
import type { Run, RunResult } from 'coppice/workqueue';
import { clientFor, type Parts } from './run.ts';
import { isSameStatus } from '../plan/namespace-status.ts';
import { planGrant } from '../plan/grant.ts';
import { confirmedPlacement, selects } from '../plan/placement.ts';
import { scopeKey } from '../plan/effective-spec.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { ForbiddenNamespaceError, StatusReporter } from './status-reporter.ts';
import { applyGrants } from './grants.ts';
import { readNamespace, type NamespaceSnapshot } from './read.ts';

/** How long a first run waits for the root's RoleBinding to be copied to a new namespace. */
const arrivalMs = 500;

/**
 * Brings one namespace in line with every scope. The key is the namespace, and not the scope as
 * well, because all its grants share the controller's hold.
 */
export async function reconcileNamespace(parts: Parts, run: Run): Promise<RunResult | undefined> {
  const { view } = parts;
  if (view.isUpToDate(run.key)) return undefined;
  const client = clientFor(parts, run);
  const reporter = new StatusReporter(parts, run);
  const snapshot = await enter(parts, run, client);
  if (snapshot instanceof Error) await settleFromOutside(view, reporter, run.key, snapshot);
  else await applyGrants({ ...parts, client, reporter }, snapshot);
  reporter.throwIfFailed();
  return snapshot instanceof Error ? undefined : nextLook(view, snapshot);
}

/** Reads the namespace, or gives the refusal. */
async function enter({ view, telemetry }: Parts, run: Run, client: KubeClient) {
  const { clock } = telemetry;
  const deadline = clock.now() + (run.failures === 0 ? arrivalMs : 0);
  for (let pauseMs = 2; ; pauseMs *= 1.5) {
    try {
      return await readNamespace(client, run.key);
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
async function settleFromOutside(
  view: ClusterState,
  reporter: StatusReporter,
  name: string,
  refusal: Error,
) {
  const advice =
    'the scope controller cannot read it; does it exist, and has the RoleBinding ' +
    'coppice-scope-controller reached it?';
  await Promise.all(
    hintedPlans(view, name).map(({ scope, inputs, plan, wanted }) =>
      reporter.attempt(scopeKey(scope), async () => {
        if (wanted) throw new ForbiddenNamespaceError(advice, { cause: refusal });
        if (!isSameStatus(inputs.entry, plan.entry)) await reporter.record(scope, plan.entry);
      }),
    ),
  );
}

function hintedPlans(view: ClusterState, name: string) {
  const placement = view.placementOf(name);
  if (!placement) return [];
  return [...view.scopes.all.values()].map((scope) => {
    const inputs = { ...view.inputsOf(scope, placement), bindings: [] };
    const plan = planGrant(inputs);
    return { scope, inputs, plan, wanted: !plan.certain || plan.entry.state !== undefined };
  });
}

/** When to look again, if no event will say that something has changed. */
function nextLook(view: ClusterState, { namespace }: NamespaceSnapshot): RunResult | undefined {
  const hint = view.placementOf(namespace.metadata.name);
  const placement = confirmedPlacement(namespace, view.settings.current);
  if (!hint || placement.terminating) return undefined;
  // The feed can tell of a move before the tree labels do.
  if (hint.line.join() !== placement.line.join()) return { requeueAfterMs: 1_000 };
  const isBlind = view.scopes.all
    .values()
    .some((scope) => selects(view.effectiveSpecOf(scope), hint) === undefined);
  // The feed has no labels to give. All such polls together come to about 30 a second at most.
  return isBlind
    ? { requeueAfterMs: Math.max(5_000, 30 * (view.feed.tree?.size ?? 0)) }
    : undefined;
}
