import { Denial, type AdmissionRequest } from 'coppice/controller';
import { hnc, type HierarchyConfiguration } from 'coppice/tenancy';
import { isAllowed } from '../../admission/checks.ts';
import { admitHierarchy } from '../../admission/hierarchies.ts';
import { confirmed } from '../../state/confirm.ts';
import type { WatcherState } from '../../state/watcher-state.ts';
import type { ProposedChange } from './proposals.ts';

type HierarchyRequest = AdmissionRequest<HierarchyConfiguration>;

/** Throws `Denial` for a move that would let the caller choose who can change a namespace's budgets. */
export async function admitMoveOfBudgets(
  request: HierarchyRequest,
  state: WatcherState,
): Promise<void> {
  const { namespace = '' } = request;
  const [own] = state.budgeting.limits.budgetsIn(namespace);
  const move = own && (await moveOf(request, state));
  if (!move) return;
  const former = move.forest.parentOf(namespace);
  const resource = 'hierarchicalresourcequotas';
  const right = { verb: 'update', group: hnc.group, resource, namespace: former };
  if (await isAllowed(request, { ...right, name: own.metadata.name })) return;
  const where = former === undefined ? 'across the cluster' : `in its parent "${former}"`;
  throw new Denial(
    `"${namespace}" holds a budget, so moving it needs the right to update ${resource} ${where}`,
  );
}

/** The proposal for a move that leads under further budgets. Throws `Denial` if it is not allowed. */
export async function proposeMove(
  request: HierarchyRequest,
  state: WatcherState,
): Promise<ProposedChange | undefined> {
  const { limits } = state.budgeting;
  const move = limits.holders().size > 0 && (await moveOf(request, state));
  if (!move || move.parent === '') return undefined;
  const { forest, namespace, parent } = move;
  const present = forest.lineageOf(namespace);
  const holders = [parent, ...forest.lineageOf(parent)].filter(
    (it) => !present.includes(it) && limits.limitsOf(it, forest).length > 0,
  );
  if (holders.length === 0) return undefined;
  await admitHierarchy(request, state);
  await admitMoveOfBudgets(request, state);
  return { holders, move: { namespace, parent } };
}

/** The move that a request makes, if it makes one. `parent` is empty for a move to the top. */
async function moveOf(request: HierarchyRequest, { trees }: WatcherState) {
  const { namespace = '', object, oldObject, client } = request;
  const parent = object?.spec?.parent ?? '';
  if (parent === (oldObject?.spec?.parent ?? '')) return undefined;
  const forest = await confirmed(client, trees.forest, [namespace, parent]);
  const staysPut = parent === forest.parentOf(namespace) || forest.ownerOf(namespace) !== undefined;
  if (staysPut || !forest.has(namespace) || forest.isTerminating(namespace)) return undefined;
  return { forest, namespace, parent };
}
