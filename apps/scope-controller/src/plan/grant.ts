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
  const roles = terms && state ? terms.roles : [];
  const wanted = roles.map((role) => operatorBinding(place.name, { scope, role, account }));

  const steps: Step[] = [];
  let recorded = old;
  if (isInScope(old.state) && !inScope) {
    recorded = { state: 'standby', problem };
    steps.push({ do: 'record', entry: recorded });
  }
  steps.push(...planBindings(wanted, bindings, place.terminating));
  if (inScope && !isInScope(old.state)) steps.push({ do: 'confirm', bindings: wanted });
  if (state && !isSameEntry(recorded, entry)) steps.push({ do: 'record', entry });
  return { steps, entry, certain: true };
}

/** Whether all is known to be as it should. */
export function isSettled(standing: Standing): boolean {
  const { certain, steps, entry } = planGrant(standing);
  return certain && steps.length === 0 && isSameEntry(entry, standing.entry);
}

function decide(terms: Terms, standing: Standing): State | 'unknown' | undefined {
  const { place, entry, bindings } = standing;
  const occupied = terms.resources.length > 0 && standing.occupied;
  if (terms.roles.length === 0) return undefined;
  if (place.terminating) {
    // Ancestry no longer counts: a cascade may have taken the parent first.
    if (!bindings.some(({ roleRef }) => terms.roles.includes(roleRef.name))) return undefined;
  } else {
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
