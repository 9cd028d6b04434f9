import type { KeyedControllerOptions, Runtime } from 'coppice/controller';
import { hnc } from 'coppice/tenancy';
import pMap from 'p-map';
import { planCopies } from '../plan/copies.ts';
import { planMetadata } from '../plan/namespace-metadata.ts';
import { isRoleBindings, type PropagatedResource } from '../plan/resources.ts';
import { isCopy, type ObjectSummary } from '../plan/summary.ts';
import { listSummaries } from '../state/list-summaries.ts';
import type { WatcherState } from '../state/watcher-state.ts';
import { allNamesOf } from './all-names.ts';
import {
  copyInputs,
  inputsByOrigin,
  isHalted,
  objectsAbove,
  unwatchedPollMs,
} from './copy-inputs.ts';
import { takeSteps } from './copy-steps.ts';
import { CopyWriter } from './copy-writes.ts';
import { attempt, resultOf, type CopyRun } from './run.ts';
import { affectedBindings } from './sources.ts';
import type { WarningEvents } from './warnings.ts';

/**
 * The controller that updates and deletes the copies of RoleBindings. Its keys are namespaces. It has
 * a queue of its own, and asks nothing of a namespace's ancestors but the one that a copy came from,
 * so neither a tenant's other work nor a halt can keep a revocation from arriving.
 */
export function revocationController(
  { telemetry: { clock } }: Runtime,
  state: WatcherState,
  warningEvents: WarningEvents,
): KeyedControllerOptions {
  const { objects, trees } = state;
  const allNames = allNamesOf(objects, () => objects.levels().map(([name]) => name), [
    trees.resets,
  ]);
  return {
    name: 'revocations',
    concurrency: 16,
    sources: [affectedBindings(state), allNames.source],
    keys: allNames.keys,
    tenantOf: ({ name }) => state.trees.forest.tenantOf(name),
    async reconcile({ name }, { client, log }) {
      const run: CopyRun = {
        ...{ name, state, forest: state.trees.forest, clock, log, client: client.with({}) },
        ...{ isNew: false, warnings: [], errors: [] },
      };
      const kind = state.configuration.resolution.propagated.find(isRoleBindings);
      if (kind && run.forest.has(name)) await reconcileBindings(run, kind);
      warningEvents.set(`${name}/revocations`, run.warnings);
      return resultOf(run);
    },
  };
}

/**
 * Narrows and deletes one namespace's copies. That goes on while it is terminating, since Kubernetes
 * deletes nothing else there until the Pods have gone, and a tenant can hold one for ever.
 */
export async function reconcileBindings(run: CopyRun, kind: PropagatedResource): Promise<void> {
  const { name, forest, state } = run;
  const all = await bindingsHere(run, kind);
  if (!all.some(isCopy)) return;
  // The watcher's rights go with the namespace, and a copy that a finalizer holds would outlast them.
  const willOutlast = (it: ObjectSummary) => forest.isTerminating(name) && it.metadata.finalizers;
  for (const copy of all.filter(isCopy).filter((it) => willOutlast(it) && it.copy.grantsAccess))
    await attempt(run, () => new CopyWriter(run, kind).empty(copy));

  // What a halted namespace's labels should be is unknown, as when the hierarchies went with their CRD.
  const labels = isHalted(run)
    ? (forest.records.namespace(name)?.metadata.labels ?? {})
    : planMetadata(forest, name).labels;
  const here = { labels, existing: all.filter((it) => !willOutlast(it)) };
  const above = isHalted(run) ? undefined : objectsAbove(run, kind);
  const inputs = above
    ? copyInputs(run, kind, { ...here, above })
    : await inputsByOrigin(run, kind, here);
  const steps = planCopies(inputs, state.checked.isCurrent).filter((it) => it.action !== 'create');
  await takeSteps(run, kind, inputs, steps);
}

/** Deletes every copy of a RoleBinding in a namespace. Rejects if one may still grant access. */
export async function revokeAllCopies(run: CopyRun): Promise<void> {
  const kind = run.state.configuration.resolution.propagated.find(isRoleBindings);
  if (!kind) throw new Error('the API server has not said that it serves RoleBindings');
  const writer = new CopyWriter(run, kind);
  const copies = (await listCopies(run, kind)).filter(isCopy);
  await pMap(copies, (copy) => writer.delete(copy), { concurrency: 4 });
}

/** A tenant can fill its namespace until the watch cannot list it, so the copies are then listed alone. */
async function bindingsHere(run: CopyRun, kind: PropagatedResource): Promise<ObjectSummary[]> {
  const { name: namespace, state } = run;
  const watched = state.objects.of(kind, namespace);
  if (watched || state.objects.isListing(kind, namespace)) return watched ?? [];
  run.requeueAfterMs = unwatchedPollMs;
  return listCopies(run, kind);
}

function listCopies({ name: namespace, client, forest }: CopyRun, kind: PropagatedResource) {
  const options = { namespace, labelSelector: hnc.labels.inheritedFrom };
  return listSummaries({ client, settings: forest.settings }, kind, options, isCopy);
}
