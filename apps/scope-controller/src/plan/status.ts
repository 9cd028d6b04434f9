import { withCondition, type Condition, type ConditionUpdate } from 'coppice/kube';
import { grantMarks, type OperatorScope } from 'coppice/tenancy';
import { statusEntriesOf, isInScope, type StatusEntry } from './status-entry.ts';
import { maxDeleted, maxProblems, watchNamespaceProblem } from './limits.ts';
import type { Problem, EffectiveSpec } from './effective-spec.ts';

type Status = NonNullable<OperatorScope['status']>;
type NamedProblem = NonNullable<Status['problems']>[number];

/** Problems that come from a failed request, so that no plan can predict them. */
const failureReasons = new Set(['NamespaceForbidden', 'GrantFailed']);

/** What is to change in a status. */
export interface StatusChange {
  readonly entries?: ReadonlyMap<string, StatusEntry>;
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
  const lists = listsOf(statusEntriesOf(scope), change.entries ?? new Map());
  const deleted = deletedNamespaces(old.deleted ?? [], change.entries ?? new Map());
  const known = change.complete === true || old.namespaces !== undefined;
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

  return {
    ...((known || lists.namespaces.length > 0) && { namespaces: lists.namespaces }),
    ...((known || lists.namespaces.length > 0) && { tenants: lists.tenants }),
    ...(lists.held.length > 0 && { held: lists.held }),
    ...(lists.standby.length > 0 && { standby: lists.standby }),
    ...(deleted.length > 0 && { deleted }),
    ...(lists.problems.length > 0 && { problems: lists.problems }),
    ...(ignoredResources.length > 0 && { ignoredResources }),
    conditions,
    ...(observedGeneration !== undefined && { observedGeneration }),
  };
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

/** An operator that has lost its rights in a namespace has no other way to learn that it is gone. */
function deletedNamespaces(old: readonly string[], changes: ReadonlyMap<string, StatusEntry>) {
  const names = new Set(old);
  for (const [name, { state, deleted }] of changes) {
    if (deleted) names.add(name);
    else if (isInScope(state)) names.delete(name);
  }
  return [...names].slice(-maxDeleted);
}

function listsOf(old: ReadonlyMap<string, StatusEntry>, changes: ReadonlyMap<string, StatusEntry>) {
  const [namespaces, held, standby]: [string[], string[], string[]] = [[], [], []];
  const tenants = new Map<string, string[]>();
  const names = [...old.keys(), ...changes.keys().filter((name) => !old.has(name))].sort();
  const entryOf = (name: string) => changes.get(name) ?? old.get(name) ?? {};
  const problems = names.flatMap((namespace) => {
    const { problem } = entryOf(namespace);
    return problem ? { namespace, ...problem } : [];
  });
  const named = namespacesToReport(problems, old);
  for (const name of names) {
    const { state, tenant = name, problem } = entryOf(name);
    // A failure that does not fit in `problems` goes on standby, to show that it has been tried.
    const isUnnamedFailure = problem && failureReasons.has(problem.reason) && !named.has(name);
    if (state === 'standby' || (!state && isUnnamedFailure)) standby.push(name);
    if (state === 'held') held.push(name);
    if (!isInScope(state)) continue;
    namespaces.push(name);
    if (!tenants.get(tenant)?.push(name)) tenants.set(tenant, [name]);
  }
  return {
    namespaces,
    held,
    standby,
    tenants: Object.fromEntries(tenants),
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
    return { status: false, reason: first.reason, message: summary(messages, '; ') };
  }
  // Once it is ready, namespaces come and go without a change to the condition.
  if (change.complete ?? (readyOf(scope)?.status === 'True' && !isProgressing(scope))) {
    return { status: true, reason: 'Granted' };
  }
  return { status: false, reason: 'Progressing', message: change.waitingFor ?? 'granting' };
}

function holdingCondition(held: readonly string[], { deleted }: EffectiveSpec) {
  if (held.length === 0) return { status: false, reason: 'NothingHeld' };
  const message = `keeping the grant in ${summary(held, ', ')} until none of spec.resources is left`;
  if (!deleted) return { status: true, reason: 'NamespaceTerminating', message };
  const advice = `to revoke it now, annotate this scope ${grantMarks.release}=true`;
  return { status: true, reason: 'ScopeDeleted', message: `${message}; ${advice}` };
}

function summary(items: readonly string[], separator: string): string {
  const more = items.length > 5 ? [`and ${items.length - 5} more`] : [];
  return [...items.slice(0, 5), ...more].join(separator);
}
