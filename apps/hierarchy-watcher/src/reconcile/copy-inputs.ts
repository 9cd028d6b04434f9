import pMap from 'p-map';
import type { CopyInputs } from '../plan/copies.ts';
import {
  countsAgainstLimits,
  isAccess,
  isRoleBindings,
  type PropagatedResource,
} from '../plan/resources.ts';
import { fitSources } from '../plan/source-limits.ts';
import { isCopy, isSource, summarize, type Copy, type ObjectSummary } from '../plan/summary.ts';
import { attempt, type CopyRun } from './run.ts';

/** How often sources are read one by one while the watch of their namespace is broken. */
export const unwatchedPollMs = 30_000;

/** Whether a namespace's ancestors are uncertain, or one is being deleted with all that is in it. */
export function isHalted({ name, forest }: Pick<CopyRun, 'name' | 'forest'>): boolean {
  const { line, brokenLink } = forest.ancestryOf(name);
  return (
    brokenLink !== undefined ||
    forest.records.isHierarchyCrdDeleted() ||
    line.some((it) => forest.isTerminating(it))
  );
}

/** The objects of the ancestors, the highest one's first, or `undefined` while any are unknown. */
export function objectsAbove(
  run: CopyRun,
  kind: PropagatedResource,
  ancestors = run.forest.ancestryOf(run.name).line.slice(1),
): ObjectSummary[] | undefined {
  const above = ancestors.map((ancestor) => run.state.objects.of(kind, ancestor)).reverse();
  return above.every((objects) => objects !== undefined) ? above.flat() : undefined;
}

/** The same of the ancestors above the highest that is parked, or `undefined` if none is parked. */
export function objectsAboveParked(
  run: CopyRun,
  kind: PropagatedResource,
  ancestors: string[],
): ObjectSummary[] | undefined {
  const highest = ancestors.findLastIndex((it) => run.state.objects.stateOf(kind, it) === 'parked');
  return highest < 0 ? undefined : objectsAbove(run, kind, ancestors.slice(highest + 1));
}

/** The planner's inputs for one resource. */
export function copyInputs(
  { state }: CopyRun,
  kind: PropagatedResource,
  parts: Pick<CopyInputs, 'labels' | 'above' | 'existing' | 'isHalted'>,
): CopyInputs {
  return {
    ...{ ...parts, mode: kind.mode, isAccess: isAccess(kind) },
    isOverLimit: (source) => state.budgets.exceededBy(source) !== undefined,
  };
}

/**
 * The inputs where the ancestors are halted or unknown: each copy is judged by the namespace that it
 * came from, and by that alone. One whose origin cannot be read is left out, and so left as it is.
 * An origin that is gone, or outside the trees, grants nothing.
 */
export async function inputsByOrigin(
  run: CopyRun,
  kind: PropagatedResource,
  { labels, existing }: Pick<CopyInputs, 'labels' | 'existing'>,
): Promise<CopyInputs> {
  const byOrigin = Map.groupBy(existing.filter(isCopy), ({ copy }) => copy.origin);
  const parts = await Promise.all(
    [...byOrigin].map(async ([origin, copies]) => {
      const sources = await objectsOfOrigin(run, kind, origin, copies);
      return sources ? [{ sources, copies }] : [];
    }),
  );
  const inputs = copyInputs(run, kind, {
    ...{ labels, isHalted: true },
    above: parts.flat().flatMap(({ sources }) => sources),
    existing: parts.flat().flatMap(({ copies }) => copies),
  });
  const overLimit = parkedOverLimit(run, kind, inputs.above);
  return {
    ...inputs,
    isOverLimit: (it) => inputs.isOverLimit(it) || overLimit.has(it.metadata.uid),
  };
}

/** A parked namespace's sources are in no tenant's count, so they are held to the limits on their own. */
function parkedOverLimit(
  { forest, state }: CopyRun,
  kind: PropagatedResource,
  above: readonly ObjectSummary[],
) {
  const isUncounted = ({ metadata: { namespace = '' } }: ObjectSummary) =>
    state.objects.stateOf(kind, namespace) === 'parked' && !forest.isRoot(namespace);
  const sources = countsAgainstLimits(kind) ? above.filter(isSource).filter(isUncounted) : [];
  const counted = sources.map((source) => ({ source, depth: 0, isEssential: false }));
  return fitSources(counted, forest.settings).overLimit;
}

async function objectsOfOrigin(
  run: CopyRun,
  kind: PropagatedResource,
  origin: string,
  copies: readonly Copy[],
): Promise<ObjectSummary[] | undefined> {
  const { forest, client, state } = run;
  const isGone = !forest.has(origin) || forest.isTerminating(origin);
  if (isGone) return isRoleBindings(kind) ? [] : undefined;
  if (!isHalted(run) && !forest.ancestryOf(run.name).line.includes(origin, 1)) return [];
  const watched = state.objects.of(kind, origin);
  if (watched || state.objects.isListing(kind, origin)) return watched;

  run.requeueAfterMs ??= unwatchedPollMs;
  const sources: ObjectSummary[] = [];
  const read = async ({ metadata: { name } }: Copy) => {
    const source = await state.objects.readSource(kind, { namespace: origin, name }, async () => {
      const found = await client.find(kind.resource, { namespace: origin, name });
      if (!found) return undefined;
      const { subjectDigests, subjectNamespaces, ...summary } = summarize(found, forest.settings);
      return summary;
    });
    if (source) sources.push(source);
  };
  return (await attempt(run, () => pMap(copies, read, { concurrency: 4 }))) ? sources : undefined;
}
