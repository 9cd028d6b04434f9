import { shortList } from '#base';
import { Denial, type AdmissionRequest } from 'coppice/controller';
import { isDnsLabel } from 'coppice/kube';
import { hnc, type SubnamespaceAnchor } from 'coppice/tenancy';
import { anchorStateOf, anotherName } from '../plan/anchor.ts';
import type { Forest } from '../plan/forest.ts';
import { isSingledOut, reservedNameRefusal } from '../plan/reserved-names.ts';
import {
  alternativesTo,
  hasOwnPrefix,
  nameRefusal,
  type NameRefusal,
  strangersUnderPrefix,
} from '../plan/tenant-names.ts';
import type { PropagatedObjects } from '../state/propagated-objects.ts';
import type { ScopeNames } from '../state/scope-names.ts';
import { isAdminOf, isAllowed, isClusterAdmin } from './checks.ts';

/** A new anchor, with what its name is judged by. */
export interface NameClaim {
  readonly anchor: SubnamespaceAnchor;
  readonly forest: Forest;
  readonly objects: Pick<PropagatedObjects, 'allIn' | 'bindingsWithSubjectIn'>;
  readonly scopes: Pick<ScopeNames, 'bringsOperator'>;
  /** How many other anchors of its tenant have no namespace yet. */
  readonly pending: number;
}

/** Throws `Denial` for a name that is taken, reserved or another tenant's, and for a limit. */
export async function requireName(
  caller: AdmissionRequest<SubnamespaceAnchor>,
  claim: NameClaim,
): Promise<void> {
  const { anchor, forest, objects, pending } = claim;
  const { name, namespace: parent = '' } = anchor.metadata;
  const refuse = (why: string, code?: number) => new Denial(withSuggestion(why, claim), { code });

  const { state, why } = anchorStateOf(forest, anchor, pending);
  if (state === 'Conflict') {
    const mayConvert = await isAllowed(caller, { verb: 'patch', resource: 'namespaces', name });
    const convert = `, or convert it with the annotation ${hnc.annotations.subnamespaceOf}=${parent}`;
    throw new Denial(withSuggestion(why, claim) + (mayConvert ? convert : ''), { code: 409 });
  }
  if (why) throw refuse(why, isDnsLabel(name) ? 403 : 422);
  // An existing namespace keeps its name, but the anchor of one that is going asks for it afresh.
  if (state === 'Bound' && !forest.isTerminating(name)) return;

  const reserved = reservedNameRefusal(forest, anchor, objects.bindingsWithSubjectIn(name));
  if (state === 'Missing' && reserved) throw refuse(reserved);
  const refusal =
    nameRefusal(forest, parent, name) ?? (await endowedNameRefusal(claim, caller.signal));
  if (!refusal) return;
  // Whoever administers both a root and its tenant `team` may set up `team-a` beside it.
  const mayShare = async ({ owner }: typeof refusal) =>
    owner !== undefined && forest.isRoot(parent) && (await isAdminOf(caller, owner));
  if (!(await isClusterAdmin(caller)) && !(await mayShare(refusal))) throw refuse(refusal.why);
}

/**
 * The platform may give a name an operator, objects or an exemption while no namespace has it. They are
 * meant for a new tenant of that name or the owner of its prefix, and not for whoever asks first.
 */
async function endowedNameRefusal(
  { anchor, forest, objects, scopes }: NameClaim,
  signal: AbortSignal,
): Promise<NameRefusal | undefined> {
  const { name, namespace: parent = '' } = anchor.metadata;
  if (forest.isRoot(parent) || hasOwnPrefix(forest, parent, name)) return undefined;
  const advice = `ask a cluster admin, or ${anotherName}`;
  const ancestors = [parent, ...forest.lineageOf(parent)];
  if (scopes.bringsOperator(name, ancestors))
    return {
      why: `an OperatorScope lists "${name}", whose operator would come with it; ${advice}`,
    };
  const root = ancestors.find((it) => forest.isRoot(it));
  if (root && isSingledOut(forest, anchor, await objects.allIn(root, signal)))
    return { why: `the selector of an object in "${root}" singles out "${name}"; ${advice}` };
  return undefined;
}

/** The warning for a new tenant whose prefix others have used already, if they have. */
export function sharedPrefixWarning({ anchor, forest }: NameClaim): string | undefined {
  const { name, namespace: parent = '' } = anchor.metadata;
  if (!forest.isRoot(parent) || forest.settings.tenantPrefix === 'none') return undefined;
  const strangers = strangersUnderPrefix(forest, name);
  if (strangers.length === 0) return undefined;
  return `other tenants have namespaces whose names begin with "${name}-" (${shortList(strangers)}), and keep them`;
}

function withSuggestion(why: string, { anchor, forest, objects }: NameClaim): string {
  if (!why.endsWith(anotherName)) return why;
  const { name: refused, namespace: parent = '' } = anchor.metadata;
  for (const name of alternativesTo(forest, parent, refused)) {
    if (nameRefusal(forest, parent, name) || forest.records.anchorsNamed(name).length > 0) continue;
    const other = { ...anchor, metadata: { namespace: parent, name } };
    const isFree = name !== refused && anchorStateOf(forest, other).state === 'Missing';
    if (isFree && !reservedNameRefusal(forest, other, objects.bindingsWithSubjectIn(name)))
      return `${why}, such as "${name}"`;
  }
  return why;
}
