import type { KeyedControllerOptions, Runtime } from 'coppice/controller';
import { hnc } from 'coppice/tenancy';
import { hasBudgetWork, reconcileQuotas } from '../budgets/reconcile/quotas.ts';
import { namespacesUnderBudgets } from '../budgets/reconcile/sources.ts';
import { needsAccess } from '../plan/access.ts';
import { planHierarchy } from '../plan/hierarchy.ts';
import { metadataPatch, planMetadata, type NamespaceMetadata } from '../plan/namespace-metadata.ts';
import type { WatcherState } from '../state/watcher-state.ts';
import { ensureAccessBinding, removeAccessBinding } from './access.ts';
import { allNamesOf } from './all-names.ts';
import { createSubnamespace, reconcileAnchor } from './anchors.ts';
import { writeMetadata } from './metadata.ts';
import { deleteOrphans } from './orphans.ts';
import { propagate } from './propagate.ts';
import { revokeAllCopies } from './revocations.ts';
import { attempt, resultOf, retryWhileNew } from './run.ts';
import type { NamespaceRun, PendingNamespaces } from './run.ts';
import { affectedNamespaces } from './sources.ts';
import { repeatMs, type WarningEvents } from './warnings.ts';

/** The controller whose keys are the namespaces, and the names that anchors ask for. */
export function namespaceController(
  { telemetry: { clock } }: Runtime,
  state: WatcherState,
  pending: PendingNamespaces,
  warningEvents: WarningEvents,
): KeyedControllerOptions {
  const undonePatches = new Map<string, object>();
  const { objects, trees, configuration } = state;
  const allNames = allNamesOf(objects, () => trees.names(), [
    trees.resets,
    configuration.resolutionChanges,
  ]);
  return {
    name: 'namespaces',
    concurrency: 16,
    sources: [affectedNamespaces(state), allNames.source, namespacesUnderBudgets(state)],
    keys: allNames.keys,
    tenantOf({ name }) {
      const { forest } = state.trees;
      const [anchor] = forest.records.namespace(name) ? [] : forest.records.anchorsNamed(name);
      return forest.tenantOf(anchor?.metadata.namespace ?? name);
    },
    async reconcile({ name }, { client, log }) {
      const { forest } = state.trees;
      const run: NamespaceRun = {
        ...{ name, state, forest, pending, undonePatches, clock, log, client: client.with({}) },
        ...{ anchors: forest.records.anchorsNamed(name), isNew: false, warnings: [], errors: [] },
      };
      await reconcileNamespace(run);
      warningEvents.set(name, run.warnings);
      const repeatAfterMs = run.warnings.length > 0 ? repeatMs : undefined;
      return resultOf(run, state.known.sweepAfterMs(name) ?? repeatAfterMs);
    },
  };
}

/**
 * Does all that one name needs: its Namespace, labels, hierarchy and copies, and then the anchors
 * that ask for it. A new subnamespace is thus made usable in one run, with no wait for a watch.
 */
async function reconcileNamespace(run: NamespaceRun): Promise<void> {
  await attempt(run, () => createSubnamespace(run));
  const isUsable = await reconcileExisting(run);
  run.state.newNamespaces.release(run.name);
  for (const anchor of run.anchors)
    await attempt(run, () => reconcileAnchor(run, anchor, isUsable));
}

/** Says whether the namespace is usable. */
async function reconcileExisting(run: NamespaceRun): Promise<boolean> {
  const { name, forest } = run;
  const namespace = forest.records.namespace(name);
  if (!forest.has(name) || forest.isTerminating(name)) run.state.known.forget(name);
  if (!namespace) {
    run.undonePatches.delete(name);
    return false;
  }
  const hierarchy = attempt(run, () => writeHierarchy(run));
  if (!forest.has(name)) await attempt(run, () => leave(run));
  else if (forest.isTerminating(name)) await attempt(run, () => deleteOrphans(run, forest));
  if (!forest.has(name) || forest.isTerminating(name) || forest.records.isHierarchyCrdDeleted()) {
    await hierarchy;
    return false;
  }
  const wanted = planMetadata(forest, name);
  const patch = metadataPatch(namespace, wanted);
  // The fence lets the watcher bind itself only once it has this label, which brings the next run.
  const isIncluded = namespace.metadata.labels?.[hnc.labels.included] === 'true';
  const done = await Promise.all([
    hierarchy,
    attempt(run, () => writeMetadata(run, namespace, patch)),
    isIncluded && propagateInto(run, wanted, { hasMoved: patch !== undefined }),
  ]);
  return done.every(Boolean);
}

/** No revocation reaches a namespace outside the trees, so its inherited rights go before the watcher's. */
async function leave(run: NamespaceRun): Promise<void> {
  if (!run.state.trees.accessBindingIn(run.name)) return;
  await revokeAllCopies(run);
  await removeAccessBinding(run);
}

async function writeHierarchy(run: NamespaceRun): Promise<void> {
  const hierarchy = planHierarchy(run.forest, run.name, run.state.census.orphans);
  if (hierarchy?.metadata.uid) {
    // The cache keeps neither. The update still has the cached version, and fails if that is old.
    const stored = await run.client.get(hierarchy, hierarchy.metadata, { metadataOnly: true });
    const { labels, annotations } = stored.metadata;
    await run.client.update({
      ...hierarchy,
      metadata: { ...hierarchy.metadata, labels, annotations },
    });
  } else if (hierarchy) await retryWhileNew(run, () => run.client.create(hierarchy));
}

/** Takes the rights that the watcher needs there, and writes quotas and copies. Says if it is usable. */
async function propagateInto(
  run: NamespaceRun,
  { labels }: NamespaceMetadata,
  { hasMoved }: { hasMoved: boolean },
): Promise<boolean> {
  const { name, forest, state } = run;
  const isAlone = !needsAccess(forest, name) && !hasBudgetWork(run);
  if (isAlone && !state.trees.accessBindingIn(name)) {
    state.known.forget(name);
    return true;
  }
  if (!isAlone && !(await attempt(run, () => ensureAccessBinding(run)))) return false;

  const isUsable = await propagate(run, labels, reconcileQuotas(run));
  const anchor = forest.anchorOf(name);
  if (!isUsable && (hasMoved || (anchor && anchor.status?.status !== 'Ok'))) {
    for (const it of forest.ancestryOf(name).line.slice(1)) state.objects.prioritize(it);
  }
  if (isAlone && isUsable && !run.requeueAfterMs)
    await attempt(run, () => removeAccessBinding(run));
  return isUsable;
}
