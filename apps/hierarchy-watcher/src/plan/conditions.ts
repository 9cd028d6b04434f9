import { withCondition, type Condition } from 'coppice/kube';
import { hnc } from 'coppice/tenancy';
import type { Forest } from './forest.ts';
import { declaredBy, managedEntryError, type MetadataField } from './managed.ts';

/** Something that is wrong. HNC's conditions exist only while they are true. */
export type HierarchyProblem = Pick<Condition, 'type' | 'reason' | 'message'>;

/** A namespace outside the trees that has a parent, as after a takeover from HNC that left it out. */
export const outsideTrees: HierarchyProblem = {
  type: 'ActivitiesHalted',
  reason: 'OutsideTrees',
  message: `these have a parent but are in no tree, so their copies are neither updated nor revoked; put the top of their tree in hierarchy.roots, or give them a parent that is not excluded, or else delete their copies, their hierarchy and their annotation ${hnc.annotations.subnamespaceOf}`,
};

/** What is wrong with a namespace's ancestors or its settings. */
export function problemsOf(forest: Forest, name: string): HierarchyProblem[] {
  if (!forest.has(name)) {
    const isLeftOut = forest.parentOf(name) !== undefined && !forest.isTerminating(name);
    return isLeftOut ? [outsideTrees] : [];
  }
  const halted = haltedCondition(forest, name);
  const owner = forest.ownerOf(name);
  const unanchored = owner !== undefined && !forest.anchorOf(name) && !forest.isTerminating(name);
  const bad = (reason: string, message: string) =>
    message ? [{ type: 'BadConfiguration', reason, message }] : [];
  const errors = (field: MetadataField) =>
    (declaredBy(forest, name)[field] ?? [])
      .flatMap((entry) => managedEntryError(forest.settings, field, entry) ?? [])
      .join('; ');
  return [
    ...(halted ? [{ type: 'ActivitiesHalted', ...halted }] : []),
    ...bad(
      'SubnamespaceAnchorMissing',
      unanchored
        ? `${JSON.stringify(owner)} has no anchor "${name}"; create it, or remove the subnamespace-of annotation`
        : '',
    ),
    ...bad('IllegalManagedLabel', errors('labels')),
    ...bad('IllegalManagedAnnotation', errors('annotations')),
  ];
}

function haltedCondition(forest: Forest, name: string): Omit<HierarchyProblem, 'type'> | undefined {
  if (forest.records.isHierarchyCrdDeleted()) {
    return { reason: 'DeletingCRD', message: 'the CRD of hierarchies is being deleted' };
  }
  const { brokenLink } = forest.ancestryOf(name);
  if (!brokenLink) return undefined;
  if (brokenLink.at === name) return { reason: brokenLink.reason, message: brokenLink.message };
  const message = `the ancestor "${brokenLink.at}" is halted (${brokenLink.reason}); repair that one`;
  return { reason: 'AncestorHaltActivities', message };
}

/** Problems as the field of a status, left out if empty. One that was there before keeps its time. */
export function conditionsFor(
  problems: HierarchyProblem[],
  old: Condition[] = [],
): { conditions?: Condition[] } {
  const conditions = problems.flatMap((problem) =>
    withCondition(
      old
        .filter(({ type, reason }) => type === problem.type && reason === problem.reason)
        .slice(0, 1),
      { ...problem, status: true },
    ),
  );
  return conditions.length > 0 ? { conditions } : {};
}
