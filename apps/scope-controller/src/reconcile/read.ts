import {
  ForbiddenError,
  isDnsLabel,
  Namespace,
  parseKey,
  RoleBinding,
  UnknownKindError,
  type KubeClient,
} from 'coppice/kube';
import { OperatorScope } from 'coppice/tenancy';
import { grantSelector, scopeKeyOn } from '../plan/bindings.ts';
import { namespaceStatusesOf } from '../plan/namespace-status.ts';
import { isUpToDate, needsOccupancy, type GrantInputs } from '../plan/grant.ts';
import { confirmedPlacement } from '../plan/placement.ts';
import { effectiveSpecOf } from '../plan/effective-spec.ts';
import { containsAny } from './resources.ts';
import { readSettings, type Settings } from '../settings.ts';
import type { ClusterState } from '../state/cluster-state.ts';

/** A namespace and the controller's bindings in it, as the API server has them. */
export interface NamespaceSnapshot {
  readonly namespace: Namespace;
  readonly bindings: readonly RoleBinding[];
}

/** One scope's inputs, and the version of the scope that it was worked out from. */
export interface ScopeInputs {
  readonly scope: OperatorScope | undefined;
  readonly inputs: GrantInputs;
}

export async function readNamespace(client: KubeClient, name: string): Promise<NamespaceSnapshot> {
  const [namespace, { items: bindings }] = await Promise.all([
    client.get(Namespace, { name }),
    client.list(RoleBinding, { namespace: name, labelSelector: grantSelector }),
  ]);
  // The namespace may have been read just before its deletion, and its bindings well after.
  const isDoubtful =
    !namespace.metadata.deletionTimestamp && bindings.some((it) => it.metadata.deletionTimestamp);
  return { namespace: isDoubtful ? await client.get(Namespace, { name }) : namespace, bindings };
}

/** The keys of the scopes that may have business at a snapshot. */
export function scopesAt(view: ClusterState, { bindings }: NamespaceSnapshot): Set<string> {
  return new Set([...view.scopes.all.keys(), ...bindings.flatMap((it) => scopeKeyOn(it) ?? [])]);
}

/**
 * Finds how the scope `key` stands at a snapshot. The cached scope and settings will do for a first
 * grant. Before anything that exists is changed, both are read again: another replica may have
 * made it on newer ones.
 */
export async function survey(
  client: KubeClient,
  view: ClusterState,
  snapshot: NamespaceSnapshot,
  key: string,
) {
  const cached = view.scopes.all.get(key);
  if (cached) {
    const inputs = await readInputsFor(
      client,
      snapshot,
      { key, scope: cached },
      view.settings.current,
    );
    const isNew = !inputs.entry.state && inputs.bindings.length === 0;
    if (isNew || isUpToDate(inputs)) return { scope: cached, inputs } satisfies ScopeInputs;
  }
  const settings = await readSettings(client, view.own);
  const scope = await readScope(client, key, settings);
  if (scope) view.scopes.learn(scope);
  return { scope, inputs: await readInputsFor(client, snapshot, { key, scope }, settings) };
}

/** Gives nothing for a scope that is gone, or that is out of sight and no longer counts. */
export async function readScope(client: KubeClient, key: string, settings: Settings) {
  const { namespace = '', name } = parseKey(key);
  if (!isDnsLabel(namespace) || !name.split('.').every(isDnsLabel)) return undefined;
  try {
    return await client.find(OperatorScope, { namespace, name });
  } catch (error) {
    const isDelisted = !settings.operatorNamespaces.has(namespace);
    if (error instanceof UnknownKindError) return undefined;
    if (error instanceof ForbiddenError && isDelisted) return undefined;
    throw error;
  }
}

async function readInputsFor(
  client: KubeClient,
  snapshot: NamespaceSnapshot,
  { key, scope }: { key: string; scope: OperatorScope | undefined },
  settings: Settings,
): Promise<GrantInputs> {
  const placement = confirmedPlacement(snapshot.namespace, settings);
  const inputs: GrantInputs = {
    scope: key,
    terms: scope && effectiveSpecOf(scope, settings),
    placement,
    entry: (scope && namespaceStatusesOf(scope).get(placement.name)) ?? {},
    bindings: snapshot.bindings.filter((binding) => scopeKeyOn(binding) === key),
  };
  if (!inputs.terms || !needsOccupancy(inputs)) return inputs;
  return { ...inputs, occupied: await containsAny(client, placement.name, inputs.terms.resources) };
}
