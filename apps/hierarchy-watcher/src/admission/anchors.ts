import { isDeepStrictEqual } from 'node:util';
import { Denial, type AdmissionRequest } from 'coppice/controller';
import { isDnsLabel, Namespace } from 'coppice/kube';
import type { SubnamespaceAnchor } from 'coppice/tenancy';
import { confirmed } from '../state/confirm.ts';
import type { Forest } from '../plan/forest.ts';
import { anchorStateOf } from '../plan/anchor.ts';
import { declaredBy } from '../plan/managed.ts';
import { orphansNaming } from '../plan/orphans.ts';
import { cascadeRefusal, fullChildrenBelow, orphaningRefusal } from '../plan/removal.ts';
import { isExported } from '../plan/restored.ts';
import type { WatcherState } from '../state/watcher-state.ts';
import { requireName, sharedPrefixWarning } from './anchor-names.ts';
import {
  isAllowed,
  isClusterAdmin,
  outsideTrees,
  requireAdmin,
  requireManaged,
  requirePodSecurityRight,
  type Caller,
} from './checks.ts';
import { admitExpiry } from './expiry.ts';

/**
 * Throws `Denial` for an unavailable name, a limit, a label, an expiry or a cascade that is not allowed.
 * `isFirst` says that another webhook will repeat the check for the same request.
 */
export async function admitAnchor(
  request: AdmissionRequest<SubnamespaceAnchor>,
  state: WatcherState,
  { isFirst = false } = {},
): Promise<void> {
  const { forest } = state.trees;
  if (request.operation === 'CREATE') {
    const namespace = await findNamespace(request, state, request.object.metadata.name, isFirst);
    await admitCreation(request, state, request.object, namespace);
  }
  if (request.object) {
    await admitExpiry(request);
    if (request.oldObject && isDeepStrictEqual(request.object.spec, request.oldObject.spec)) return;
    requireManaged(forest.settings, request.object.spec);
    // A new anchor of an existing namespace replaces what that namespace's hierarchy asks for.
    const before = request.oldObject ? request.oldObject.spec : declaredBy(forest, request.name);
    await requirePodSecurityRight(request, request.name, before, request.object.spec);
  }
  if (request.operation === 'DELETE') await admitDeletion(request, forest, request.oldObject);
}

async function findNamespace(
  { client }: Caller,
  { trees, freeNames }: WatcherState,
  name: string,
  isFirst: boolean,
): Promise<Namespace | undefined> {
  if (!isDnsLabel(name)) return undefined;
  if (isFirst) return freeNames.read(client, name);
  const isFree = freeNames.take(name) && !trees.forest.records.namespace(name);
  return isFree ? undefined : client.find(Namespace, { name });
}

async function admitCreation(
  caller: AdmissionRequest<SubnamespaceAnchor>,
  { trees: { forest: cached }, objects, scopes, census }: WatcherState,
  anchor: SubnamespaceAnchor,
  namespace: Namespace | undefined,
): Promise<void> {
  const { name, namespace: parent = '' } = anchor.metadata;
  const known = cached.has(parent) ? cached : await confirmed(caller.client, cached, [parent]);
  if (!known.has(parent)) throw outsideTrees(known.settings, parent);
  const forest = known.with([[name, { namespace }]]);

  // What keeps a restored anchor from its namespace may be only the order. The watcher judges it again.
  if (isDnsLabel(name) && isExported(anchor) && (await isClusterAdmin(caller))) return;

  // Orphans go back under whichever namespace takes their parent's name, and inherit its bindings.
  for (const orphan of namespace ? [] : orphansNaming(forest, name)) {
    const relation = forest.parentOf(orphan) === name ? 'its parent' : 'an ancestor';
    await requireAdmin(caller, orphan, `which names "${name}" as ${relation}`);
  }
  // The census has a parent that is not cached yet as a tenant of its own.
  const pending = census.countPending([forest.tenantOf(parent), cached.tenantOf(parent)], name);
  const claim = { anchor, forest, objects, scopes, pending };
  await requireName(caller, claim);
  const warning = !namespace && sharedPrefixWarning(claim);
  if (warning) caller.warn(warning);
}

async function admitDeletion(
  caller: Caller,
  cached: Forest,
  anchor: SubnamespaceAnchor,
): Promise<void> {
  const { name, namespace: parent = '', deletionTimestamp } = anchor.metadata;
  const deletesNamespace = (forest: Forest) =>
    forest.has(parent) &&
    anchorStateOf(forest, anchor).state === 'Bound' &&
    !forest.isTerminating(name) &&
    !forest.isTerminating(parent);
  if (deletionTimestamp || !deletesNamespace(cached)) return;
  const fullChildren = fullChildrenBelow(cached, name);
  if (!cascadeRefusal(cached, name) && fullChildren.length === 0) return;
  const names = [...fullChildren, ...cached.childrenOf(name)].slice(0, 16);
  const forest = await confirmed(caller.client, cached, [name, ...names]);
  if (!deletesNamespace(forest)) return;
  const orphaning = orphaningRefusal(forest, name);
  const refusal =
    cascadeRefusal(forest, name) ?? (orphaning && !(await mayOrphan(caller, name)) && orphaning);
  if (refusal) throw new Denial(`cannot delete the subnamespace "${name}": ${refusal}`);
}

/** The garbage collector may delete anything, but acts for whoever set the owner reference. */
const garbageCollectors = [
  'system:serviceaccount:kube-system:generic-garbage-collector',
  'system:kube-controller-manager',
];

/** Only the platform may leave a full namespace with no parent, as it does when it removes a tenant. */
async function mayOrphan(caller: Caller, name: string): Promise<boolean> {
  return (
    !garbageCollectors.includes(caller.userInfo.username) &&
    (await isAllowed(caller, { verb: 'delete', resource: 'namespaces', name }))
  );
}
