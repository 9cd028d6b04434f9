import type { OperatorScope } from 'coppice/tenancy';
import type { Problem } from './effective-spec.ts';

/**
 * A `granted` or `held` namespace is in `status.namespaces`. One on `standby` is not, but may have
 * bindings. With no cluster-wide rights, that record is the only way to find them again.
 */
export type GrantState = 'granted' | 'held' | 'standby';

/** All that a scope's status says of one namespace. `{}` is nothing. */
export interface NamespaceStatus {
  readonly state?: GrantState;
  readonly tenant?: string;
  readonly problem?: Problem;
}

export function isInScope(state: GrantState | undefined): boolean {
  return state === 'granted' || state === 'held';
}

export function isSameStatus(a: NamespaceStatus = {}, b: NamespaceStatus = {}): boolean {
  return (
    a.state === b.state &&
    a.tenant === b.tenant &&
    a.problem?.reason === b.problem?.reason &&
    a.problem?.message === b.problem?.message
  );
}

const known = new WeakMap<OperatorScope, ReadonlyMap<string, NamespaceStatus>>();

/** A scope's status by namespace. It is worked out once for each version of the object. */
export function namespaceStatusesOf(scope: OperatorScope): ReadonlyMap<string, NamespaceStatus> {
  const entries = known.get(scope) ?? index(scope.status ?? {});
  known.set(scope, entries);
  return entries;
}

function index(status: NonNullable<OperatorScope['status']>): Map<string, NamespaceStatus> {
  const entries = new Map<
    string,
    { -readonly [Field in keyof NamespaceStatus]: NamespaceStatus[Field] }
  >();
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
