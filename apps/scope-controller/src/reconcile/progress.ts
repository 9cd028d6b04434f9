import { Namespace, type KubeClient } from 'coppice/kube';
import type { OperatorScope } from 'coppice/tenancy';
import { isProcessed } from '../plan/grant.ts';
import { hasUnnamedProblems } from '../plan/limits.ts';
import { selects, type Placement } from '../plan/placement.ts';
import type { StatusChange } from '../plan/status.ts';
import type { ClusterState } from '../state/cluster-state.ts';

/** Tells whether every namespace that `scope` may want has been dealt with, or has a problem. */
export async function progressOf(
  client: KubeClient,
  view: ClusterState,
  scope: OperatorScope,
): Promise<Pick<StatusChange, 'settled' | 'waitingFor'>> {
  const terms = view.effectiveSpecOf(scope);
  const unnamed = hasUnnamedProblems(scope);
  const isDone = (placement: Placement) =>
    isProcessed(view.inputsOf(scope, placement), { unnamed });
  const unlabelled = [];
  for (const name of view.candidatesOf(scope)) {
    const placement = view.placementOf(name);
    if (!placement)
      return {
        settled: false,
        waitingFor: 'waiting for the hierarchy watcher to publish the tree',
      };
    if (isDone(placement)) continue;
    if (selects(terms, placement) !== undefined) return { settled: false };
    unlabelled.push(placement);
  }
  for (const placement of unlabelled) {
    const namespace = await client.get(Namespace, { name: placement.name }).catch(() => undefined);
    const labels = namespace?.metadata.labels;
    if (!isDone({ ...placement, labels })) return { settled: false };
  }
  return { settled: true };
}
