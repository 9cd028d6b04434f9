import { Denial, type AdmissionRequest } from 'coppice/controller';
import { isDnsLabel, Namespace } from 'coppice/kube';
import type { SubnamespaceAnchor } from 'coppice/tenancy';
import { confirmed } from '../state/confirm.ts';
import type { Forest } from '../plan/forest.ts';
import { cascadeRefusal, anchorStateOf } from '../plan/anchor.ts';
import type { WatcherState } from '../state/watcher-state.ts';
import { outsideTrees, requireAdmin, requireManaged, type Caller } from './checks.ts';

/** Throws `Denial` for an unavailable name, a limit, or a cascade that is not allowed. */
export async function admitAnchor(
  request: AdmissionRequest<SubnamespaceAnchor>,
  { trees: { forest } }: WatcherState,
): Promise<void> {
  if (request.object) requireManaged(forest.settings, request.object.spec);
  if (request.operation === 'CREATE') await admitCreation(request, forest, request.object);
  if (request.operation === 'DELETE') await admitDeletion(request, forest, request.oldObject);
}

async function admitCreation(
  caller: Caller,
  cached: Forest,
  anchor: SubnamespaceAnchor,
): Promise<void> {
  const { name, namespace: parent = '' } = anchor.metadata;
  const namespace = isDnsLabel(name) ? await caller.client.find(Namespace, { name }) : undefined;
  const known = cached.has(parent) ? cached : await confirmed(caller.client, cached, [parent]);
  if (!known.has(parent)) throw outsideTrees(known.settings, parent);
  const forest = known.with([[name, { namespace }]]);

  const pendingParents = forest.records
    .unreadyAnchors()
    .filter((it) => it.status?.status !== 'Forbidden' && it.metadata.name !== name)
    .filter((it) => !forest.records.namespace(it.metadata.name))
    .map((it) => it.metadata.namespace ?? '');
  const { state, why } = anchorStateOf(forest, anchor, pendingParents);
  if (why)
    throw new Denial(why, { code: state === 'Conflict' ? 409 : isDnsLabel(name) ? 403 : 422 });

  // Orphans go back under whichever namespace takes their parent's name, and inherit its bindings.
  for (const orphan of state === 'Missing' ? forest.childrenOf(name) : []) {
    if (forest.isTerminating(orphan)) continue;
    await requireAdmin(caller, orphan, `which names "${name}" as its parent`);
  }
}

async function admitDeletion(
  { client }: Caller,
  cached: Forest,
  anchor: SubnamespaceAnchor,
): Promise<void> {
  const { name, namespace: parent = '', deletionTimestamp } = anchor.metadata;
  const refusalIn = (forest: Forest) =>
    forest.has(parent) &&
    anchorStateOf(forest, anchor).state === 'Bound' &&
    !forest.isTerminating(name) &&
    !forest.isTerminating(parent) &&
    cascadeRefusal(forest, name);
  if (deletionTimestamp || !refusalIn(cached)) return;
  const names = [name, ...cached.childrenOf(name).slice(0, 16)];
  const refusal = refusalIn(await confirmed(client, cached, names));
  if (refusal) throw new Denial(`cannot delete the subnamespace "${name}": ${refusal}`);
}
