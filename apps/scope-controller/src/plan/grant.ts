import type { RoleBinding } from 'coppice/kube';
import { operatorBinding, planBindings, type BindingStep } from './bindings.ts';
import {
  isInScope,
  isSameStatus,
  type NamespaceStatus,
  type GrantState,
} from './namespace-status.ts';
import { scopeFull } from './limits.ts';
import { refusalAt, selects, tenantAt, type Placement } from './placement.ts';
import type { EffectiveSpec } from './effective-spec.ts';

/** How one scope stands in one namespace. */
export interface GrantInputs {
  /** The OperatorScope, as `namespace/name`. */
  readonly scope: string;
  /** Missing if it no longer exists. */
  readonly terms?: EffectiveSpec;
  readonly placement: Placement;
  readonly entry: NamespaceStatus;
  /** Those of this scope. */
  readonly bindings: readonly RoleBinding[];
  /** Whether one of the scope's resources is there. Missing if that is not known. */
  readonly occupied?: boolean;
}

export type GrantStep =
  | BindingStep
  /** Writes the entry to the status. */
  | { readonly do: 'record'; readonly entry: NamespaceStatus }
  /** Waits until the API server honours these bindings. */
  | { readonly do: 'confirm'; readonly bindings: readonly RoleBinding[] };

export interface GrantPlan {
  /** To be taken in order, each only if the one before succeeded. */
  readonly steps: readonly GrantStep[];
  /**
   * Where it all ends. One with no state is recorded after the controller has released its own
   * hold, and so is not among the steps: until then the namespace must not be forgotten.
   */
  readonly entry: NamespaceStatus;
  /** False if something unknown kept the namespace as it was. */
  readonly certain: boolean;
}

/** Whether the plan will turn on `occupied`. */
export function needsOccupancy({ terms, placement, entry, bindings }: GrantInputs): boolean {
  if (!terms?.resources.length) return false;
  if (placement.terminating || terms.deleted)
    return entry.state !== undefined || bindings.length > 0;
  return terms.onDemand && selects(terms, placement) !== false;
}

/**
 * Decides one scope's grant in one namespace. Wherever the steps are cut short, the status names
 * the namespace only if the grant is in effect.
 */
export function planGrant(inputs: GrantInputs): GrantPlan {
  const { terms, entry, bindings } = inputs;
  const state = terms && decide(terms, inputs);
  if (state === 'unknown') return { steps: [], entry, certain: false };
  if (state && terms.full && !entry.state && bindings.length === 0) {
    return { steps: [], entry: { problem: scopeFull }, certain: true };
  }
  const plan = planFor(state, inputs);
  return terms ? unlessRoleIsMissing(plan, terms, inputs) : plan;
}

function planFor(state: GrantState | undefined, inputs: GrantInputs): GrantPlan {
  const { scope, terms, placement, entry: old, bindings } = inputs;
  const problem = terms && refusalAt(terms, placement);
  const inScope = isInScope(state);
  // The tree labels of a terminating namespace can decay, as its ancestors go.
  const tenant = (placement.terminating ? old.tenant : undefined) ?? tenantAt(placement);
  const entry: NamespaceStatus = { state, tenant: inScope ? tenant : undefined, problem };
  const account = inScope ? terms?.account : undefined;
  const roles = terms && state ? rolesAt(terms, inputs) : [];
  const wanted = roles.map((role) => operatorBinding(placement.name, { scope, role, account }));

  const steps: GrantStep[] = [];
  let recorded = old;
  if (isInScope(old.state) && !inScope) {
    recorded = { state: 'standby', problem };
    steps.push({ do: 'record', entry: recorded });
  }
  const writes = planBindings(wanted, bindings, placement.terminating);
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
  if (state && !isSameStatus(recorded, entry)) steps.push({ do: 'record', entry });
  return { steps, entry, certain: true };
}

/**
 * Cuts a plan short of a confirmation that is known to fail. Only the namespace that found a role
 * missing goes on trying it; the others are looked at again when its problem ends.
 */
function unlessRoleIsMissing(
  plan: GrantPlan,
  terms: EffectiveSpec,
  inputs: GrantInputs,
): GrantPlan {
  const { placement, entry: old, bindings } = inputs;
  const isMissing = ({ roleRef }: RoleBinding) => terms.missingRoles.has(roleRef.name);
  const end = plan.steps.findIndex((it) => it.do === 'confirm' && it.bindings.some(isMissing));
  if (end < 0 || terms.missingRoles.values().some((name) => name === placement.name)) return plan;

  const isNew = !old.state && bindings.length === 0;
  const steps = plan.steps
    .slice(0, isNew ? 0 : end)
    .filter((step) => step.do !== 'create' || !isMissing(step.binding));
  const entry: NamespaceStatus = isInScope(old.state)
    ? plan.entry
    : { state: isNew ? undefined : 'standby', problem: plan.entry.problem };
  if (entry.state && !old.state) steps.unshift({ do: 'record', entry });
  else if (entry.state && !isSameStatus(old, entry)) steps.push({ do: 'record', entry });
  return { steps, entry, certain: true };
}

/**
 * Whether a scope's progress need not wait for the namespace: it is as it should be, or has been
 * tried and has a problem. With `unnamed`, that problem may have found no room in the status.
 */
export function isProcessed(inputs: GrantInputs, { unnamed }: { unnamed: boolean }): boolean {
  const { state, problem } = inputs.entry;
  if (problem || state === 'held' || (state && (unnamed || inputs.terms?.blind))) return true;
  const { entry } = planGrant(inputs);
  return (unnamed && !entry.state && entry.problem !== undefined) || isUpToDate(inputs);
}

/** Whether all is known to be as it should. */
export function isUpToDate(inputs: GrantInputs): boolean {
  const { certain, steps, entry } = planGrant(inputs);
  return certain && steps.length === 0 && isSameStatus(entry, inputs.entry);
}

/** A terminating namespace takes no new binding, so it keeps those it has, whatever the spec says. */
function rolesAt(terms: EffectiveSpec, { placement, bindings }: GrantInputs): readonly string[] {
  if (!placement.terminating) return terms.roles;
  const bound = new Set(bindings.map(({ roleRef }) => roleRef.name));
  return [...bound.intersection(terms.allowedRoles)];
}

function decide(terms: EffectiveSpec, inputs: GrantInputs): GrantState | 'unknown' | undefined {
  const { placement, entry, bindings } = inputs;
  const found = terms.resources.length > 0 && inputs.occupied;
  const occupied = terms.blind && !found ? undefined : found;
  if (rolesAt(terms, inputs).length === 0) return undefined;
  // In a terminating namespace ancestry no longer counts: a cascade may have taken the parent first.
  if (!placement.terminating) {
    if (!terms.mayGrow && !entry.state && bindings.length === 0) return undefined;
    const selected = selects(terms, placement);
    if (!selected) return selected === false ? undefined : 'unknown';
  }
  const ending = placement.terminating || terms.deleted;
  if (!ending && !terms.onDemand) return 'granted';
  if (occupied === undefined) return 'unknown';
  if (ending) return occupied ? 'held' : undefined;
  return occupied ? 'granted' : 'standby';
}
