import { shortList } from '#base';
import { isDnsLabel } from 'coppice/kube';
import { labelledAncestorsOf, type SubnamespaceAnchor } from 'coppice/tenancy';
import { waitingAnnotation } from '../names.ts';
import type { Forest } from './forest.ts';
import { exceededLimit } from './limits.ts';
import { orphansNaming } from './orphans.ts';

/** How an anchor relates to the namespace of its name. */
export type AnchorState =
  | { state: 'Bound' | 'Missing'; why?: undefined }
  | { state: 'Conflict' | 'Forbidden'; why: string };

/** How each refusal ends that another name would avoid. Admission then suggests one. */
export const anotherName = 'choose another name';

/**
 * Judges an anchor by the namespaces that exist, never by its own status. `pending` more are on their way
 * to its tenant.
 */
export function anchorStateOf(
  forest: Forest,
  anchor: SubnamespaceAnchor,
  pending = 0,
): AnchorState {
  const { name, namespace: parent = '' } = anchor.metadata;
  const { records, settings } = forest;
  const forbidden = (why: string) => ({ state: 'Forbidden' as const, why });
  if (!isDnsLabel(name)) {
    return forbidden(
      `${JSON.stringify(name)} is not a valid namespace name, which has up to 63 lower-case letters, digits and hyphens; ${anotherName}`,
    );
  }
  if (settings.isExcluded(name)) {
    return forbidden(`the name "${name}" is excluded from the trees; ${anotherName}`);
  }
  if (records.namespace(name)) {
    if (forest.ownerOf(name) !== parent) {
      return { state: 'Conflict', why: `the namespace "${name}" already exists; ${anotherName}` };
    }
    if (forest.has(name)) return { state: 'Bound' };
    return forbidden(`"${name}" is outside the trees; have it added to hierarchy.adopt first`);
  }
  if (forest.isRoot(name)) {
    return forbidden(`the name "${name}" is that of a root; ${anotherName}`);
  }
  if (settings.isReserved(name)) {
    return forbidden(`the name "${name}" is reserved for a platform's own use; ${anotherName}`);
  }
  if (records.labelledWith(name).some((it) => forest.managerOf(it) !== undefined)) {
    return forbidden(`an external hierarchy uses "${name}" in its tree labels; ${anotherName}`);
  }
  const binding = records.bindingWithSubjectIn(name);
  if (binding !== undefined) {
    return forbidden(
      `the ClusterRoleBinding ${JSON.stringify(binding)} has a subject in "${name}", whose rights would come with that namespace; ${anotherName}`,
    );
  }
  const limit = exceededLimit(forest, { parent, count: 1, levels: 1, pending });
  return limit ? forbidden(limit) : { state: 'Missing' };
}

/**
 * Orphans go under whichever namespace takes their parent's name. Admission asks their admins when
 * an anchor is created, so one that has been waiting since before they were orphaned was never asked.
 */
export function orphanRefusal(
  forest: Forest,
  { metadata }: SubnamespaceAnchor,
): string | undefined {
  const unasked = orphansNaming(forest, metadata.name).filter((orphan) => {
    const { conditions = [] } = forest.records.hierarchy(orphan)?.status ?? {};
    const since = conditions.find(({ reason }) => reason === 'ParentMissing')?.lastTransitionTime;
    return since === undefined || since > (metadata.creationTimestamp ?? '');
  });
  if (unasked.length === 0) return undefined;
  return `the former "${metadata.name}" has left children (${shortList(unasked)}); have an admin of theirs create this anchor again`;
}

/**
 * Why a `Conflict` anchor does not get its name now that it is free, if it does not. A subnamespace that
 * was made a full namespace and then deleted must not come back.
 */
export function leftoverRefusal(forest: Forest, anchor: SubnamespaceAnchor): string | undefined {
  const { name } = anchor.metadata;
  const isLeftOver = anchor.status?.status === 'Conflict' && !isMarkedWaiting(anchor);
  if (!isLeftOver || forest.records.namespace(name)) return undefined;
  return `"${name}" was no longer this anchor's when it was deleted, or when the anchor was exported; delete the anchor, and create it again for a new namespace`;
}

/** Whether an anchor has lost a race for its name, and has never had the namespace. */
export function isWaitingForName(
  forest: Forest,
  anchor: SubnamespaceAnchor,
  { state }: AnchorState,
): boolean {
  const { name, namespace: parent } = anchor.metadata;
  const namespace = forest.records.namespace(name);
  const was = anchor.status?.status;
  if (state === 'Bound') return false;
  if (state !== 'Conflict' || !namespace || was === 'Ok' || was === 'Conflict') {
    return isMarkedWaiting(anchor);
  }
  return labelledAncestorsOf(namespace)[0] !== parent;
}

export function isMarkedWaiting({ metadata }: SubnamespaceAnchor): boolean {
  return metadata.annotations?.[waitingAnnotation] !== undefined;
}
