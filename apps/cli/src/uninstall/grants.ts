import { ignoring } from '#base';
import { RoleBinding, UnknownKindError, withCondition, type KubeClient } from 'coppice/kube';
import { grantMarks, OperatorScope, OperatorScopeSlice } from 'coppice/tenancy';
import { dropFinalizers, forEachObject } from './objects.ts';

/**
 * Undoes the work of a scope controller that has stopped: empties each OperatorScope's status,
 * deletes every RoleBinding and slice that it made, held or not, and takes its finalizer off all of them.
 * A scope's ConfigMap stays as it is: its list grants nothing, and an operator that found none
 * might watch every namespace. Throws if an object cannot be changed; it is safe to call again.
 */
export async function releaseGrants(
  client: KubeClient,
): Promise<{ scopes: number; bindings: number }> {
  const finalizers = [grantMarks.finalizer];
  const { scopes, bindings } = await findGrants(client);
  await forEachObject(scopes, (scope) =>
    client.patch(scope, { status: emptiedStatus(scope) }, { subresource: 'status' }),
  );
  const slices = await client
    .list(OperatorScopeSlice, { metadataOnly: true })
    .catch(ignoring(UnknownKindError));
  await forEachObject([...bindings, ...(slices?.items ?? [])], async (object) => {
    await dropFinalizers(client, object, finalizers);
    await client.delete(object);
  });
  await forEachObject(scopes, (scope) => dropFinalizers(client, scope, finalizers));
  return { scopes: scopes.length, bindings: bindings.length };
}

/** The OperatorScopes that have the scope controller's finalizer, and the RoleBindings that it made. */
export async function findGrants(
  client: KubeClient,
): Promise<{ scopes: OperatorScope[]; bindings: RoleBinding[] }> {
  const scopes = (await listScopes(client)).filter(({ metadata }) =>
    metadata.finalizers?.includes(grantMarks.finalizer),
  );
  const { items } = await client.list(RoleBinding, { labelSelector: grantMarks.label });
  const bindings = items.filter(({ metadata }) => metadata.name.startsWith(grantMarks.prefix));
  return { scopes, bindings };
}

async function listScopes(client: KubeClient): Promise<OperatorScope[]> {
  return (await client.list(OperatorScope).catch(ignoring(UnknownKindError)))?.items ?? [];
}

function emptiedStatus({ status }: OperatorScope) {
  const conditions = withCondition(
    status?.conditions?.filter(({ type }) => type === 'Ready'),
    { type: 'Ready', status: false, reason: 'Uninstalled', message: 'every grant was released' },
  );
  const gone = { tenants: null, held: null, standby: null, problems: null, ignoredResources: null };
  return { namespaces: [], ...gone, slices: null, conditions };
}
