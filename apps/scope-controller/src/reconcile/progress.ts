import { Namespace } from 'coppice/kube';
import type { OperatorScope } from 'coppice/tenancy';
import { isProcessed } from '../plan/grant.ts';
import { hasUnnamedProblems } from '../plan/limits.ts';
import { selects, type Placement } from '../plan/placement.ts';
import type { ScopeRun } from './run.ts';

const noTree = 'waiting for the hierarchy watcher to publish the tree';

/** Tells whether every namespace that `scope` may want has been processed, or has a problem. */
export async function progressOf({ client, state }: ScopeRun, scope: OperatorScope) {
  const effective = state.effectiveSpecOf(scope);
  const unnamed = hasUnnamedProblems(scope);
  const isDone = (placement: Placement) =>
    isProcessed(state.inputsOf(scope, placement), { unnamed });
  const unlabelled = [];
  for (const name of state.candidatesOf(scope)) {
    const placement = state.placementOf(name);
    if (!placement) return { complete: false, waitingFor: noTree };
    if (isDone(placement)) continue;
    if (selects(effective, placement) !== undefined) return { complete: false };
    unlabelled.push(placement);
  }
  for (const placement of unlabelled) {
    const namespace = await client.get(Namespace, { name: placement.name }).catch(() => undefined);
    const labels = namespace?.metadata.labels;
    if (!isDone({ ...placement, labels })) return { complete: false };
  }
  return { complete: true };
}
