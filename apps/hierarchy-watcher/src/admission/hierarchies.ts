import { isDeepStrictEqual } from 'node:util';
import { shortList } from '#base';
import { Denial, type AdmissionRequest } from 'coppice/controller';
import type { HierarchyConfiguration } from 'coppice/tenancy';
import { confirmed } from '../state/confirm.ts';
import type { Forest } from '../plan/forest.ts';
import { makesCopies } from '../plan/copies.ts';
import type { ManagedSpec } from '../plan/managed.ts';
import { approversOf, moveRefusal } from '../plan/move.ts';
import { interruptedDeletions } from '../plan/removal.ts';
import type { WatcherState } from '../state/watcher-state.ts';
import { CollisionSearch } from './collisions.ts';
import {
  isClusterAdmin,
  outsideTrees,
  requireAdmin,
  requireManaged,
  requirePodSecurityRight,
} from './checks.ts';

type HierarchyRequest = AdmissionRequest<HierarchyConfiguration>;

/**
 * Throws `Denial` for a move that is illegal, unapproved or would collide. Deleting a full
 * namespace's hierarchy takes its parent away, so that counts as a move too.
 */
export async function admitHierarchy(
  request: HierarchyRequest,
  state: WatcherState,
): Promise<void> {
  const { namespace: name = '', object, oldObject, client } = request;
  const parent = object?.spec?.parent === '' ? undefined : object?.spec?.parent;
  const forest = await confirmed(client, state.trees.forest, [name, parent ?? name]);
  if (!object && (!forest.has(name) || forest.isTerminating(name))) return;
  refuseInterruption(request, forest);
  // A subnamespace's hierarchy only repeats its anchor's labels, and is put right if they are left out.
  const isRepeated = forest.anchorOf(name) !== undefined && !object?.spec?.labels;
  if (!isRepeated) await requirePodSecurityRight(request, name, oldObject?.spec, object?.spec);
  if (!object && forest.ownerOf(name) !== undefined) return; // It is made again from the annotation.
  if (!forest.has(name)) throw outsideTrees(forest.settings, name);
  requireManaged(forest.settings, object?.spec);

  const { brokenLink } = forest.ancestryOf(name);
  const needsCheck = brokenLink !== undefined || parent !== forest.parentOf(name);
  if (needsCheck && isRestated(request, forest) && (await isClusterAdmin(request))) return;
  if (brokenLink && brokenLink.at !== name) {
    throw new Denial(
      `the ancestor "${brokenLink.at}" is halted (${brokenLink.reason}); repair that one first`,
    );
  }
  const managed = (it?: { spec?: ManagedSpec }) => [
    it?.spec?.labels ?? [],
    it?.spec?.annotations ?? [],
  ];
  const anchor = forest.anchorOf(name);
  if (
    anchor &&
    ![oldObject, anchor].some((it) => isDeepStrictEqual(managed(object), managed(it)))
  ) {
    request.warn("a subnamespace's labels and annotations are its anchor's; set them there");
  }
  // `kubectl hns set` writes a hierarchy with no parent if it is ahead of the first one.
  const isImplied = parent === undefined && !oldObject && forest.ownerOf(name) !== undefined;
  if (parent === forest.parentOf(name) || isImplied) return;

  if (object && oldObject?.metadata.deletionTimestamp) {
    throw new Denial('this hierarchy is being deleted; set the parent once it has gone');
  }
  const refusal = moveRefusal(forest, name, parent);
  if (refusal) throw new Denial(refusal.message, refusal);
  for (const { namespace, what } of approversOf(forest, name, parent)) {
    await requireAdmin(request, namespace, what);
  }
  if (parent !== undefined) await refuseCollisions(request, state, forest, parent);
}

/**
 * Whether a hierarchy only says where its namespace's tree labels already put it, as a restored one
 * does. That moves nothing, and its ancestors may have yet to be restored.
 */
function isRestated(
  { namespace = '', object, oldObject }: HierarchyRequest,
  forest: Forest,
): boolean {
  const parent = object?.spec?.parent;
  const isLabelled = parent !== undefined && parent === forest.formerAncestorsOf(namespace)[0];
  return isLabelled && (!oldObject || oldObject.spec?.parent === parent);
}

/** Consent cannot be withdrawn from a cascade that has begun and still depends on it. */
function refuseInterruption(request: HierarchyRequest, forest: Forest): void {
  const { namespace: name = '', object: hierarchy, oldObject } = request;
  if (!oldObject?.spec?.allowCascadingDeletion || hierarchy?.spec?.allowCascadingDeletion) return;
  const after = forest.with([[name, { namespace: forest.records.namespace(name), hierarchy }]]);
  const deletions = interruptedDeletions(forest, after, name);
  if (deletions.length === 0) return;
  throw new Denial(
    `the deletion of ${shortList(deletions)} has begun under this allowCascadingDeletion; try again once it has ended`,
    { code: 409 },
  );
}

async function refuseCollisions(
  request: HierarchyRequest,
  state: WatcherState,
  forest: Forest,
  parent: string,
) {
  const { namespace: name = '', object: hierarchy } = request;
  const moved = forest.with([[name, { namespace: forest.records.namespace(name), hierarchy }]]);
  const ancestors = moved.ancestryOf(parent).line.toReversed();
  const subtree = moved.subtreeOf(name);
  const search = new CollisionSearch(request, state);
  const found = await Promise.all(
    state.configuration.resolution.propagated
      .filter(({ mode }) => makesCopies(mode))
      .map(async (kind) => {
        const above = await search.sourcesIn(kind, ancestors);
        return search.find(moved, kind, subtree, () => above);
      }),
  );
  await search.refuse(`what "${name}" would inherit through "${parent}"`, found.flat());
}
