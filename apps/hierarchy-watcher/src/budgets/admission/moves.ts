import { Denial, type AdmissionRequest } from 'coppice/controller';
import { hnc, type HierarchyConfiguration } from 'coppice/tenancy';
import { isAllowed } from '../../admission/checks.ts';
import { confirmed } from '../../state/confirm.ts';
import type { WatcherState } from '../../state/watcher-state.ts';
import { enforceFirst } from './proposals.ts';

/**
 * For a move that is otherwise allowed: puts the budgets that it leads under in force. Throws
 * `Denial` if it would hand a namespace's own budgets to a parent in which the caller has more rights.
 */
export async function admitMoveOfBudgets(
  request: AdmissionRequest<HierarchyConfiguration>,
  { trees, budgeting: { limits, ledgers } }: WatcherState,
): Promise<void> {
  const { namespace = '', object, oldObject, client } = request;
  const parent = object?.spec?.parent ?? '';
  if (parent === (oldObject?.spec?.parent ?? '') || limits.holders().size === 0) return;
  const forest = await confirmed(client, trees.forest, [namespace, parent]);
  const former = forest.parentOf(namespace);
  const staysPut = parent === former || forest.ownerOf(namespace) !== undefined;
  if (staysPut || !forest.has(namespace) || forest.isTerminating(namespace)) return;

  const [own] = limits.budgetsIn(namespace, forest);
  const resource = 'hierarchicalresourcequotas';
  const right = { verb: 'update', group: hnc.group, resource, namespace: former };
  if (own && !(await isAllowed(request, { ...right, name: own.metadata.name }))) {
    const where = former === undefined ? 'across the cluster' : `in its parent "${former}"`;
    throw new Denial(
      `"${namespace}" holds a budget, so moving it needs the right to update ${resource} ${where}`,
    );
  }
  if (request.dryRun || parent === '') return;
  const present = forest.lineageOf(namespace);
  const gained = [parent, ...forest.lineageOf(parent)].filter(
    (it) => !present.includes(it) && limits.limitsOf(it, forest).length > 0,
  );
  await enforceFirst(request, ledgers, gained, { move: { namespace, parent } });
}
