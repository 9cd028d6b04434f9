import { messageOf, type KubeClient } from 'coppice/kube';
import { grantMarks, type OperatorScope } from 'coppice/tenancy';
import type { Run, RunResult } from 'coppice/workqueue';
import { readScope } from './read.ts';
import { setFinalizer } from './write.ts';
import { Home } from './scope-access.ts';
import { NameTakenError, pruneConfigMaps, publish } from './config-map.ts';
import { clientFor, type Parts } from './run.ts';
import { namespaceStatusesOf } from '../plan/namespace-status.ts';
import { isProgressing, type StatusChange } from '../plan/status.ts';
import { progressOf } from './progress.ts';
import { reviewResources } from './resources.ts';

/**
 * Looks after one OperatorScope: its finalizer, its ConfigMap and its Ready condition. The grants
 * are each namespace's own business, so this does not run when one is added.
 */
export async function reconcileScope(parts: Parts, run: Run): Promise<RunResult | undefined> {
  const { view, status } = parts;
  const client = clientFor(parts, run);
  const home = new Home(client, view.own, run.key);
  let scope = await readScope(client, run.key, view.settings.current);
  if (!scope) return home.release();

  const { deletionTimestamp, namespace = '' } = scope.metadata;
  const counts = !deletionTimestamp && view.settings.current.operatorNamespaces.has(namespace);
  if (counts) {
    await home.hold();
    scope = await setFinalizer(client, scope, true);
  } else if (deletionTimestamp && (await home.isTerminating())) {
    // The operator's account goes with its namespace, so nobody is left to hold a grant for.
    scope = await giveUpGrants(client, scope);
  }
  view.scopes.learn(scope);

  const { ignoredResources, allNamespaced } = await reviewResources(client, scope);
  const progress = isProgressing(scope) ? await progressOf(client, view, scope) : {};
  // An operator that restarts when its ConfigMap changes should begin with a whole list.
  const create =
    counts && (progress.settled === true || scope.status?.observedGeneration !== undefined);
  const published = await publishOutput(client, scope, create);
  scope = await status.write(scope, run, { ...progress, published, ignoredResources });

  if (
    !counts &&
    !namespaceStatusesOf(scope)
      .values()
      .some(({ state }) => state)
  ) {
    await setFinalizer(client, scope, false);
    return home.release();
  }
  if (published && published !== true) return { requeueAfterMs: 5_000 };
  if (!counts) return undefined;
  if (isProgressing(scope)) return { requeueAfterMs: progress.waitingFor ? 5_000 : 100 };
  // The controller may not watch CRDs.
  return allNamespaced ? undefined : { requeueAfterMs: 60_000 };
}

async function publishOutput(
  client: KubeClient,
  scope: OperatorScope,
  create: boolean,
): Promise<StatusChange['published']> {
  const wasPublished = scope.status?.conditions?.some(({ type }) => type === 'Published');
  if (wasPublished) await pruneConfigMaps(client, scope);
  if (!scope.spec.configMapName) return null;
  try {
    await publish(client, scope, { create });
    return create || undefined;
  } catch (error) {
    const reason = error instanceof NameTakenError ? 'ConfigMapNameTaken' : 'ConfigMapNotWritten';
    return { reason, message: messageOf(error) };
  }
}

function giveUpGrants(client: KubeClient, scope: OperatorScope): Promise<OperatorScope> {
  const { uid, annotations } = scope.metadata;
  if (annotations?.[grantMarks.release] === 'true') return Promise.resolve(scope);
  return client.patch(scope, { metadata: { uid, annotations: { [grantMarks.release]: 'true' } } });
}
