import { ignoring } from '#base';
import { describeKind, UnknownKindError, type KubeClient, type ResourceName } from 'coppice/kube';
import type { OperatorScope } from 'coppice/tenancy';

/** Whether `namespace` contains one of `resources`. A cluster-scoped or unknown kind counts as none. */
export async function containsAny(
  client: KubeClient,
  namespace: string,
  resources: readonly ResourceName[],
): Promise<boolean> {
  const found = await Promise.all(
    resources.map(async (name) => {
      if (!(await findResource(client, name))?.namespaced) return false;
      // A 404 here may mean only that the version has gone, so it is a failure and not "none".
      const { items } = await client.list(name, { namespace, metadataOnly: true, limit: 1 });
      return items.length > 0;
    }),
  );
  return found.includes(true);
}

/**
 * Finds the entries of `spec.resources` that are not namespaced. Unless `allNamespaced`, the answer
 * may change with a CRD. It never rejects: an API that is down must not block the scope.
 */
export async function reviewResources(client: KubeClient, { spec, status }: OperatorScope) {
  const ignored = new Set<string>();
  let allNamespaced = true;
  for (const resource of spec.resources ?? []) {
    const name = describeKind(resource);
    const { namespaced } = await findResource(client, resource).then(
      (served) => ({ namespaced: served?.namespaced }),
      () => ({ namespaced: status?.ignoredResources?.includes(name) ? false : undefined }),
    );
    if (namespaced === false) ignored.add(name);
    if (!namespaced) allNamespaced = false;
  }
  return { ignoredResources: [...ignored], allNamespaced };
}

function findResource(client: KubeClient, name: ResourceName) {
  return client.discovery.resolve(name).catch(ignoring(UnknownKindError));
}
