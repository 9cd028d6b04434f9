import type { OperatorScope } from 'coppice/tenancy';
import type { Problem } from './effective-spec.ts';

/**
 * A `granted` or `held` namespace is in `status.namespaces`. One on `standby` is not, but may have
 * bindings. The controller cannot list bindings across the cluster, so it finds them by the status.
 */
export type GrantState = 'granted' | 'held' | 'standby';

/** What a scope's status says about one namespace. `{}` means that it is not mentioned. */
export interface StatusEntry {
  readonly state?: GrantState;
  readonly tenant?: string;
  readonly problem?: Problem;
  /** Set only on the change by which a terminating namespace leaves `status.namespaces`. */
  readonly deleted?: true;
}

export function isInScope(state: GrantState | undefined): boolean {
  return state === 'granted' || state === 'held';
}

export function isSameEntry(a: StatusEntry = {}, b: StatusEntry = {}): boolean {
  return (
    a.state === b.state &&
    a.tenant === b.tenant &&
    a.problem?.reason === b.problem?.reason &&
    a.problem?.message === b.problem?.message
  );
}

const memo = new WeakMap<OperatorScope, ReadonlyMap<string, StatusEntry>>();

/** A scope's status by namespace. It is computed once for each version of the object. */
export function statusEntriesOf(scope: OperatorScope): ReadonlyMap<string, StatusEntry> {
  const entries = memo.get(scope) ?? index(scope.status ?? {});
  memo.set(scope, entries);
  return entries;
}

/** The namespaces whose entries differ between two versions of a scope. */
export function* changedNamespaces(before: OperatorScope, now: OperatorScope | undefined) {
  const [old, next] = [statusEntriesOf(before), now && statusEntriesOf(now)];
  for (const [name, entry] of old) if (!isSameEntry(entry, next?.get(name))) yield name;
  for (const name of next?.keys() ?? []) if (!old.has(name)) yield name;
}

function index(status: NonNullable<OperatorScope['status']>): Map<string, StatusEntry> {
  const entries = new Map<string, { -readonly [Field in keyof StatusEntry]: StatusEntry[Field] }>();
  const held = new Set(status.held);
  for (const name of status.standby ?? []) entries.set(name, { state: 'standby' });
  for (const name of status.namespaces ?? []) {
    entries.set(name, { state: held.has(name) ? 'held' : 'granted' });
  }
  for (const [tenant, members] of Object.entries(status.tenants ?? {})) {
    for (const name of members) {
      const entry = entries.get(name);
      if (entry && isInScope(entry.state)) entry.tenant = tenant;
    }
  }
  for (const { namespace, ...problem } of status.problems ?? []) {
    entries.set(namespace, { ...entries.get(namespace), problem });
  }
  return entries;
}
