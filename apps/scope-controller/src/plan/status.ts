import { shortList } from '#base';
import { withCondition, type Condition, type ConditionUpdate } from 'coppice/kube';
import { grantMarks, type OperatorScope, type OperatorScopeSlice } from 'coppice/tenancy';
import {
  entriesOfLists,
  isInScope,
  isSameEntry,
  listsOfEntries,
  statusEntriesOf,
  statusProblemOf,
  type StatusEntry,
} from './status-entry.ts';
import {
  bytesOf,
  hasUnnamedProblems,
  maxDeleted,
  maxListedBytes,
  maxProblems,
  watchNamespaceProblem,
} from './limits.ts';
import { sliceEntriesOf, sliceIndexOf } from './slices.ts';
import type { Problem, EffectiveSpec } from './effective-spec.ts';

type Status = NonNullable<OperatorScope['status']>;
type NamedProblem = NonNullable<Status['problems']>[number];

/** Problems that come from a failed request, so that no plan can predict them. */
const failureReasons = new Set(['NamespaceForbidden', 'GrantFailed']);

const unlisted = {
  status: false,
  reason: 'SlicesOnly',
  message:
    `the names do not fit in ${maxListedBytes / 1024} KiB, or a slice is being filled again, so ` +
    'status.namespaces is left out; an operator must read the OperatorScopeSlices',
};

/** What is to change in a status. */
export interface StatusChange {
  /** With `slices`, which have the states, only the problems and `deleted` are taken from these. */
  readonly entries?: ReadonlyMap<string, StatusEntry>;
  /** All the scope's slices, if it has any. None may be older than the status shows. */
  readonly slices?: readonly OperatorScopeSlice[];
  /** Whether every namespace known so far has been processed under the current spec. */
  readonly complete?: boolean;
  /** What the controller is waiting for, if it is more than its own work. */
  readonly waitingFor?: string;
  /** Whether the ConfigMap was written, or why not; `null` if the spec names none. */
  readonly published?: true | Problem | null;
  /** The entries of `spec.resources` that are not namespaced. */
  readonly ignoredResources?: readonly string[];
}

/** The status of `scope` after `change`, with every list sorted and the conditions to match. */
export function nextStatus(
  scope: OperatorScope,
  effective: EffectiveSpec,
  change: StatusChange,
): Status {
  const { status: old = {}, metadata } = scope;
  const { slices, entries = new Map<string, StatusEntry>() } = change;
  const isListed = !slices || fitInStatus(slices);
  const lists = slices
    ? listsOfSlices(scope, slices, entries, isListed)
    : listsOf(statusEntriesOf(scope), entries);
  const deleted = deletedNamespaces(old, entries, slices);
  const known = change.complete === true || old.namespaces !== undefined || slices !== undefined;
  const hasList = isListed && (known || lists.namespaces.length > 0);
  const observedGeneration = change.complete ? metadata.generation : old.observedGeneration;

  // The CRD's default condition has no true time of transition to carry on.
  let conditions = old.conditions?.filter(({ reason }) => reason !== 'NotAccepted') ?? [];
  const set = (type: string, update: Omit<ConditionUpdate, 'type'> | undefined) => {
    conditions = update
      ? withCondition(conditions, { ...update, type, observedGeneration: metadata.generation })
      : conditions.filter((condition) => condition.type !== type);
  };
  const { published = isPublished(old) || undefined } = change;
  const publishProblem = published === true ? watchNamespaceProblem(lists.namespaces) : published;
  if (publishProblem) set('Published', { status: false, ...publishProblem });
  else if (published) set('Published', { status: true, reason: 'Published' });
  else if (published === null) set('Published', undefined);
  const ignoredResources = [...(change.ignoredResources ?? old.ignoredResources ?? [])];
  const faults = [
    ...effective.violations,
    ...ignoredResources.map((name) => ({
      reason: 'ResourceNotNamespaced',
      message: `"${name}" is not namespaced; take it out of spec.resources`,
    })),
    ...conditions.filter(({ type, status }) => type === 'Published' && status === 'False'),
    ...lists.problems.filter((it) => it.clusterRole),
    ...lists.problems
      .filter((it) => !it.clusterRole)
      .map((it) => ({ ...it, message: `namespace "${it.namespace}": ${it.message}` })),
  ];
  set('Ready', readyCondition(scope, faults, change));
  set('Holding', holdingCondition(lists.held, effective));
  set('Listed', isListed ? undefined : unlisted);

  return {
    ...(hasList && { namespaces: lists.namespaces, tenants: lists.tenants }),
    ...(isListed && lists.held.length > 0 && { held: lists.held }),
    ...(lists.standby.length > 0 && { standby: lists.standby }),
    ...(deleted.length > 0 && { deleted }),
    ...(lists.problems.length > 0 && { problems: lists.problems }),
    ...(ignoredResources.length > 0 && { ignoredResources }),
    ...(slices && old.slices && { slices: summaryOf(old.slices.id, slices) }),
    ...(isUniform(scope, effective, lists.problems, change) && {
      grantDigest: effective.grantDigest,
    }),
    conditions,
    ...(observedGeneration !== undefined && { observedGeneration }),
  };
}

/** What a status says of its slices. */
export function summaryOf(id: string, slices: readonly OperatorScopeSlice[]) {
  const total = (count: (spec: OperatorScopeSlice['spec']) => number | undefined) =>
    slices.reduce((sum, { spec }) => sum + (count(spec) ?? 0), 0);
  return {
    id,
    versions: slices.map(({ metadata }) => metadata.resourceVersion ?? ''),
    namespaces: total(({ tenants }) =>
      Object.values(tenants).reduce((sum, it) => sum + it.length, 0),
    ),
    tenants: new Set(slices.flatMap(({ spec }) => Object.keys(spec.tenants))).size,
    held: total(({ held }) => held?.length),
    standby: total(({ standby }) => standby?.length),
  };
}

/** The entry as a slice is to have it. A failure that the status has no room to name goes on standby. */
export function storedEntry(scope: OperatorScope, name: string, entry: StatusEntry): StatusEntry {
  const { state, problem } = entry;
  const hasRoom = !hasUnnamedProblems(scope) || statusProblemOf(scope, name) !== undefined;
  if (!problem || problem.clusterRole || hasRoom) return entry;
  const tried = failureReasons.has(problem.reason) ? 'standby' : undefined;
  return { ...entry, state: state ?? tried, problem: undefined };
}

/**
 * Whether the status of a sliced scope must show a change of entry before anything else is done. It
 * may lag only in what is harmless to learn late, such as a new namespace. It must not go on listing
 * one that has left, as after a failed write, nor call one deleted that is back.
 */
export function isUrgent(
  scope: OperatorScope,
  name: string,
  before: StatusEntry,
  now: StatusEntry,
): boolean {
  const leaves = now.state !== before.state && (isInScope(before.state) || now.state === 'held');
  const isContradicted = isInScope(now.state)
    ? scope.status?.deleted?.includes(name) === true
    : isInScope(statusEntriesOf(scope).get(name)?.state);
  return (
    (leaves && scope.status?.namespaces !== undefined) ||
    isContradicted ||
    !isSameEntry({ problem: before.problem }, { problem: now.problem }) ||
    now.deleted === true ||
    scope.spec.configMapName !== undefined
  );
}

export function readyOf(scope: OperatorScope): Condition | undefined {
  return scope.status?.conditions?.find(({ type }) => type === 'Ready');
}

/** Whether the status has yet to say that every namespace has been processed. */
export function isProgressing(scope: OperatorScope): boolean {
  return (
    scope.status?.observedGeneration !== scope.metadata.generation ||
    readyOf(scope)?.reason === 'Progressing'
  );
}

/** Whether the ConfigMap is being kept up to date, even if its list is too long for a variable. */
function isPublished({ conditions = [] }: Status): boolean {
  return conditions.some(
    ({ type, status, reason }) =>
      type === 'Published' && (status === 'True' || reason === 'WatchNamespaceTooLong'),
  );
}

/**
 * An operator that has lost its rights in a namespace has no other way to learn that it is gone. A
 * name that is back in scope is taken off, or its next leaving would pass for a deletion.
 */
function deletedNamespaces(
  old: Status,
  changes: ReadonlyMap<string, StatusEntry>,
  slices: readonly OperatorScopeSlice[] | undefined,
) {
  const isBack = (name: string) => {
    const slice = old.slices && slices?.[sliceIndexOf(old.slices.id, name)];
    return slice !== undefined && isInScope(sliceEntriesOf(slice).get(name)?.state);
  };
  const names = new Set(old.deleted?.filter((name) => !isBack(name)));
  for (const [name, { state, deleted }] of changes) {
    if (deleted) names.add(name);
    else if (isInScope(state)) names.delete(name);
  }
  return [...names].slice(-maxDeleted);
}

/**
 * Whether every namespace on record is known to have the bindings that `effective` asks for. Another
 * replica can then tell what they are without watching them.
 */
function isUniform(
  scope: OperatorScope,
  effective: EffectiveSpec,
  problems: readonly NamedProblem[],
  { complete, slices }: StatusChange,
): boolean {
  // With these, the work can be complete while namespaces that are not named keep old bindings.
  if (effective.hasUnwatchedResources || problems.length === maxProblems) return false;
  if (problems.some((it) => it.clusterRole)) return false;
  const isEmpty = !slices && statusEntriesOf(scope).size === 0;
  return complete === true || isEmpty || scope.status?.grantDigest === effective.grantDigest;
}

const sliceBytes = new WeakMap<OperatorScopeSlice, number>();

function fitInStatus(slices: readonly OperatorScopeSlice[]): boolean {
  let total = 0;
  for (const slice of slices) {
    const bytes = sliceBytes.get(slice) ?? bytesOf([...sliceEntriesOf(slice).keys()]);
    sliceBytes.set(slice, bytes);
    total += bytes;
  }
  return total <= maxListedBytes && !slices.some(({ spec }) => spec.partial);
}

/** Unless `isListed`, the lists have only the held namespaces, which a condition names. */
function listsOfSlices(
  { status }: OperatorScope,
  slices: readonly OperatorScopeSlice[],
  changes: ReadonlyMap<string, StatusEntry>,
  isListed: boolean,
) {
  const { problems } = listsOf(entriesOfLists({ problems: status?.problems }), changes);
  const entries = slices.flatMap((slice): (readonly [string, StatusEntry])[] =>
    isListed
      ? [...sliceEntriesOf(slice)]
      : (slice.spec.held?.map((name) => [name, { state: 'held' }] as const) ?? []),
  );
  return { ...listsOfEntries(entries), problems };
}

function listsOf(old: ReadonlyMap<string, StatusEntry>, changes: ReadonlyMap<string, StatusEntry>) {
  const entries = new Map([...old, ...changes]);
  const problems = [...entries]
    .flatMap(([namespace, { problem }]) => (problem ? { namespace, ...problem } : []))
    .sort((a, b) => (a.namespace < b.namespace ? -1 : 1));
  const named = namespacesToReport(problems, old);
  // A failure that does not fit in `problems` goes on standby, to show that it has been tried.
  for (const { namespace, reason } of problems) {
    if (named.has(namespace) || !failureReasons.has(reason)) continue;
    if (!entries.get(namespace)?.state) entries.set(namespace, { state: 'standby' });
  }
  return {
    ...listsOfEntries(entries),
    problems: problems.filter(({ namespace }) => named.has(namespace)),
  };
}

/**
 * The namespaces whose problems the status is to name. A missing role is named first, and only
 * once. Those already named keep their places, so that the list does not change at each retry.
 */
function namespacesToReport(
  problems: readonly NamedProblem[],
  old: ReadonlyMap<string, StatusEntry>,
): Set<string> {
  const rank = ({ namespace, clusterRole }: NamedProblem) => {
    const before = old.get(namespace)?.problem;
    return (clusterRole ? 0 : 2) + (before && before.clusterRole === clusterRole ? 0 : 1);
  };
  const ranked = problems.toSorted((a, b) => rank(a) - rank(b));
  const isRepeat = (problem: NamedProblem) =>
    problem.clusterRole && problem !== ranked.find((it) => it.clusterRole === problem.clusterRole);
  const chosen = ranked.filter((problem) => !isRepeat(problem)).slice(0, maxProblems);
  return new Set(chosen.map(({ namespace }) => namespace));
}

function readyCondition(scope: OperatorScope, faults: readonly Problem[], change: StatusChange) {
  if (scope.metadata.deletionTimestamp) {
    return { status: false, reason: 'Deleting', message: 'its grants are being revoked' };
  }
  const [first] = faults;
  if (first) {
    const messages = faults.map((fault) => fault.message);
    return {
      status: false,
      reason: first.reason,
      message: shortList(messages, { separator: '; ' }),
    };
  }
  // Once it is ready, namespaces come and go without a change to the condition.
  if (change.complete ?? (readyOf(scope)?.status === 'True' && !isProgressing(scope))) {
    return { status: true, reason: 'Granted' };
  }
  return { status: false, reason: 'Progressing', message: change.waitingFor ?? 'granting' };
}

function holdingCondition(held: readonly string[], { deleted }: EffectiveSpec) {
  if (held.length === 0) return { status: false, reason: 'NothingHeld' };
  const message = `keeping the grant in ${shortList(held)} until none of spec.resources is left`;
  if (!deleted) return { status: true, reason: 'NamespaceTerminating', message };
  const advice = `to revoke it now, annotate this scope ${grantMarks.release}=true`;
  return { status: true, reason: 'ScopeDeleted', message: `${message}; ${advice}` };
}
