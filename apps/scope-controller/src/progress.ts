import { Namespace, type KubeClient } from 'coppice/kube';
import type { OperatorScope } from 'coppice/tenancy';
import { entriesOf } from './plan/entries.ts';
import { isSettled } from './plan/grant.ts';
import { selects } from './plan/place.ts';
import { maxProblems, type StatusChange } from './plan/status.ts';
import type { View } from './view/view.ts';

/** Tells whether every namespace that `scope` may want has been dealt with, or has a problem. */
export async function progressOf(
  client: KubeClient,
  view: View,
  scope: OperatorScope,
): Promise<Pick<StatusChange, 'settled' | 'waitingFor'>> {
  const terms = view.termsOf(scope);
  const entries = entriesOf(scope);
  if (scope.status?.problems?.length === maxProblems) return { settled: true };
  const unlabelled = [];
  for (const name of view.candidatesOf(scope)) {
    const { problem, state } = entries.get(name) ?? {};
    const place = view.placeOf(name);
    if (!place)
      return {
        settled: false,
        waitingFor: 'waiting for the hierarchy watcher to publish the tree',
      };
    if (state === 'held' || (state && terms.blind)) continue;
    if (problem || isSettled(view.standingOf(scope, place))) continue;
    if (selects(terms, place) !== undefined) return { settled: false };
    unlabelled.push(place);
  }
  for (const place of unlabelled) {
    const namespace = await client.get(Namespace, { name: place.name }).catch(() => undefined);
    const labels = namespace?.metadata.labels;
    if (!isSettled(view.standingOf(scope, { ...place, labels }))) return { settled: false };
  }
  return { settled: true };
}
