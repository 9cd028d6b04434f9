import type { RoleBinding } from 'coppice/kube';
import { operatorBinding, planBindings, type BindingStep } from './bindings.ts';
import { isInScope, isSameEntry, type Entry, type State } from './entries.ts';
import { refusalAt, selects, tenantAt, type Place } from './place.ts';
import type { Terms } from './terms.ts';

/** How one scope stands in one namespace. */
export interface Standing {
  /** The OperatorScope, as `namespace/name`. */
  readonly scope: string;
  /** Missing if it no longer exists. */
  readonly terms?: Terms;
  readonly place: Place;
  readonly entry: Entry;
  /** Those of this scope. */
  readonly bindings: readonly RoleBinding[];
  /** Whether one of the scope's resources is there. Missing if that is not known. */
  readonly occupied?: boolean;
}

export type Step =
  | BindingStep
  /** Writes the entry to the status. */
  | { readonly do: 'record'; readonly entry: Entry }
  /** Waits until the API server honours these bindings. */
  | { readonly do: 'confirm'; readonly bindings: readonly RoleBinding[] };

export interface GrantPlan {
  /** To be taken in order, each only if the one before succeeded. */
  readonly steps: readonly Step[];
  /**
   * Where it all ends. One with no state is recorded after the controller has released its own
   * hold, and so is not among the steps: until then the namespace must not be forgotten.
   */
  readonly entry: Entry;
  /** False if something unknown kept the namespace as it was. */
  readonly certain: boolean;
}

/** Whether the plan will turn on `occupied`. */
export function needsOccupancy({ terms, place, entry, bindings }: Standing): boolean {
  if (!terms?.resources.length) return false;
  if (place.terminating || terms.deleted) return entry.state !== undefined || bindings.length > 0;
  return terms.onDemand && selects(terms, place) !== false;
}

/**
 * Decides one scope's grant in one namespace. Wherever the steps are cut short, the status names
 * the namespace only if the grant is in effect.
 */
export function planGrant(standing: Standing): GrantPlan {
  const { scope, terms, place, entry: old, bindings } = standing;
  const state = terms && decide(terms, standing);
  if (state === 'unknown') return { steps: [], entry: old, certain: false };
  const problem = terms && refusalAt(terms, place);
  const inScope = isInScope(state);
  // The tree labels of a terminating namespace can decay, as its ancestors go.
  const tenant = (place.terminating ? old.tenant : undefined) ?? tenantAt(place);
  const entry: Entry = { state, tenant: inScope ? tenant : undefined, problem };
  const account = inScope ? terms?.account : undefined;
  const roles = terms && state ? rolesAt(terms, standing) : [];
  const wanted = roles.map((role) => operatorBinding(place.name, { scope, role, account }));

  const steps: Step[] = [];
  let recorded = old;
  if (isInScope(old.state) && !inScope) {
    recorded = { state: 'standby', problem };
    steps.push({ do: 'record', entry: recorded });
  }
  const writes = planBindings(wanted, bindings, place.terminating);
  // An old role stays until the new ones are in effect, unless the admin has withdrawn it.
  const isHandover = ({ binding: { metadata, roleRef } }: BindingStep) =>
    terms?.allowedRoles.has(roleRef.name) &&
    !wanted.some((it) => it.metadata.name === metadata.name);
  const hasFailed = old.problem !== undefined && !problem;
  steps.push(...writes.filter((write) => !isHandover(write)));
  if (inScope && (!isInScope(old.state) || writes.length > 0 || hasFailed)) {
    steps.push({ do: 'confirm', bindings: wanted });
  }
  steps.push(...writes.filter(isHandover));
  if (state && !isSameEntry(recorded, entry)) steps.push({ do: 'record', entry });
  return { steps, entry, certain: true };
}

/** Whether all is known to be as it should. */
export function isSettled(standing: Standing): boolean {
  const { certain, steps, entry } = planGrant(standing);
  return certain && steps.length === 0 && isSameEntry(entry, standing.entry);
}

/** A terminating namespace takes no new binding, so it keeps those it has, whatever the spec says. */
function rolesAt(terms: Terms, { place, bindings }: Standing): readonly string[] {
  if (!place.terminating) return terms.roles;
  const bound = new Set(bindings.map(({ roleRef }) => roleRef.name));
  return [...bound.intersection(terms.allowedRoles)];
}

function decide(terms: Terms, standing: Standing): State | 'unknown' | undefined {
  const { place, entry, bindings } = standing;
  const found = terms.resources.length > 0 && standing.occupied;
  const occupied = terms.blind && !found ? undefined : found;
  if (rolesAt(terms, standing).length === 0) return undefined;
  // In a terminating namespace ancestry no longer counts: a cascade may have taken the parent first.
  if (!place.terminating) {
    if (!terms.mayGrow && !entry.state && bindings.length === 0) return undefined;
    const selected = selects(terms, place);
    if (!selected) return selected === false ? undefined : 'unknown';
  }
  const ending = place.terminating || terms.deleted;
  if (!ending && !terms.onDemand) return 'granted';
  if (occupied === undefined) return 'unknown';
  if (ending) return occupied ? 'held' : undefined;
  return occupied ? 'granted' : 'standby';
}
