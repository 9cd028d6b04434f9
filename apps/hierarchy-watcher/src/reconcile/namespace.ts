import { needsAccess } from '../plan/access.ts';
import { planHierarchy } from '../plan/hierarchy.ts';
import { metadataPatch, planMetadata, type NamespaceMetadata } from '../plan/namespace-metadata.ts';
import { removeAccessBinding, ensureAccessBinding } from './access.ts';
import { createSubnamespace, reconcileAnchor, type PendingNamespaces } from './anchors.ts';
import { attempt, retryWhileNew, type NamespaceRun } from './run.ts';
import { propagate } from './propagate.ts';

/**
 * Does all that one name calls for: its Namespace, marks, hierarchy and copies, and then the anchors
 * that ask for it. A new subnamespace is thus made usable in one pass, with no wait for a watch.
 */
export async function reconcileNamespace(
  run: NamespaceRun,
  pending: PendingNamespaces,
): Promise<void> {
  await attempt(run, () => createSubnamespace(run, pending));
  const isUsable = await reconcileExisting(run);
  for (const anchor of run.anchors) {
    await attempt(run, () => reconcileAnchor(run, anchor, { isUsable, pending }));
  }
}

/** Says whether the namespace is usable. */
async function reconcileExisting(run: NamespaceRun): Promise<boolean> {
  const { name, forest, client } = run;
  const namespace = forest.records.namespace(name);
  if (!namespace) return false;
  const hierarchy = attempt(run, () => writeHierarchy(run));
  if (!forest.has(name)) await attempt(run, () => removeAccessBinding(run));
  if (!forest.has(name) || forest.isTerminating(name) || forest.records.isHierarchyCrdDeleted()) {
    await hierarchy;
    return false;
  }
  const wanted = planMetadata(forest, name);
  const patch = metadataPatch(namespace, wanted);
  const done = await Promise.all([
    hierarchy,
    attempt(run, async () => patch && client.patch(namespace, patch)),
    propagateInto(run, wanted, { hasMoved: patch !== undefined }),
  ]);
  return done.every(Boolean);
}

async function writeHierarchy(run: NamespaceRun): Promise<void> {
  const hierarchy = planHierarchy(run.forest, run.name);
  if (hierarchy?.metadata.uid) await run.client.update(hierarchy);
  else if (hierarchy) await retryWhileNew(run, () => run.client.create(hierarchy));
}

async function propagateInto(
  run: NamespaceRun,
  { labels }: NamespaceMetadata,
  { hasMoved }: { hasMoved: boolean },
): Promise<boolean> {
  const { name, forest, state } = run;
  const isAlone = !needsAccess(forest, name);
  if (isAlone && !state.trees.accessBindingIn(name)) return true;
  if (!isAlone && !(await attempt(run, () => ensureAccessBinding(run)))) return false;

  // The objects of a terminating ancestor are deleted too, and that must not flow down.
  const { line, halt } = forest.ancestryOf(name);
  if (halt || line.some((it) => forest.isTerminating(it))) return false;
  const isUsable = await propagate(run, labels);
  const anchor = forest.anchorOf(name);
  if (!isUsable && (hasMoved || (anchor && anchor.status?.status !== 'Ok'))) {
    for (const it of line) if (state.objects.isListing(it)) state.watched.hurry(it);
  }
  if (isAlone && isUsable && !run.requeueAfterMs)
    await attempt(run, () => removeAccessBinding(run));
  return isUsable;
}
