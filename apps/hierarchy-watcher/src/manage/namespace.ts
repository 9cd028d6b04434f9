import { needsAccess } from '../plan/access.ts';
import { planHierarchy } from '../plan/hierarchy.ts';
import { marksPatch, planMarks, type Marks } from '../plan/marks.ts';
import { giveUpAccess, takeAccess } from './access.ts';
import { createSubnamespace, settleAnchor, type Births } from './anchors.ts';
import { attempt, patiently, type Pass } from './pass.ts';
import { propagate } from './propagate.ts';

/**
 * Does all that one name calls for: its Namespace, marks, hierarchy and copies, and then the anchors
 * that ask for it. A new subnamespace is thus made usable in one pass, with no wait for a watch.
 */
export async function reconcileName(pass: Pass, births: Births): Promise<void> {
  await attempt(pass, () => createSubnamespace(pass, births));
  const isUsable = await tend(pass);
  for (const anchor of pass.anchors) {
    await attempt(pass, () => settleAnchor(pass, anchor, { isUsable, births }));
  }
}

/** Says whether the namespace is usable. */
async function tend(pass: Pass): Promise<boolean> {
  const { name, forest, client } = pass;
  const namespace = forest.records.namespace(name);
  if (!namespace) return false;
  const hierarchy = attempt(pass, () => writeHierarchy(pass));
  if (!forest.has(name)) await attempt(pass, () => giveUpAccess(pass));
  if (!forest.has(name) || forest.isTerminating(name) || forest.records.hierarchiesAreGoing()) {
    await hierarchy;
    return false;
  }
  const marks = planMarks(forest, name);
  const patch = marksPatch(namespace, marks);
  const done = await Promise.all([
    hierarchy,
    attempt(pass, async () => patch && client.patch(namespace, patch)),
    furnish(pass, marks, { hasMoved: patch !== undefined }),
  ]);
  return done.every(Boolean);
}

async function writeHierarchy(pass: Pass): Promise<void> {
  const hierarchy = planHierarchy(pass.forest, pass.name);
  if (hierarchy?.metadata.uid) await pass.client.update(hierarchy);
  else if (hierarchy) await patiently(pass, () => pass.client.create(hierarchy));
}

async function furnish(
  pass: Pass,
  { labels }: Marks,
  { hasMoved }: { hasMoved: boolean },
): Promise<boolean> {
  const { name, forest, view } = pass;
  const isAlone = !needsAccess(forest, name);
  if (isAlone && !view.structure.accessTo(name)) return true;
  if (!isAlone && !(await attempt(pass, () => takeAccess(pass)))) return false;

  // The objects of a terminating ancestor are deleted too, and that must not flow down.
  const { line, halt } = forest.placeOf(name);
  if (halt || line.some((it) => forest.isTerminating(it))) return false;
  const isUsable = await propagate(pass, labels);
  const anchor = forest.anchorOf(name);
  if (!isUsable && (hasMoved || (anchor && anchor.status?.status !== 'Ok'))) {
    for (const it of line) if (view.contents.isListing(it)) view.coverage.hurry(it);
  }
  if (isAlone && isUsable && !pass.revisitMs) await attempt(pass, () => giveUpAccess(pass));
  return isUsable;
}
