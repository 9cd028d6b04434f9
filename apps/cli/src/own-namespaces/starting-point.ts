import { ForbiddenError, Namespace, type KubeClient } from 'coppice/kube';
import { HierarchyConfiguration, hnc } from 'coppice/tenancy';
import { warn } from '../output.ts';
import { findOwnNamespaces, NoReviewError, type OwnNamespaces } from './review.ts';

/**
 * The caller's own namespaces. Where the cluster cannot name them, as in `follow` mode, it warns and
 * gives `undefined`: the subtree at `start` must then stand in. Rejects if that cannot be read either.
 */
export async function findOwnNamespacesOrStart(
  client: KubeClient,
  start: string,
): Promise<OwnNamespaces | undefined> {
  try {
    return await findOwnNamespaces(client);
  } catch (error) {
    if (!(error instanceof NoReviewError)) throw error;
    if (!(await isWalkable(client, start))) {
      throw new Error(`${error.message}. Name the top of your subtree with -n`, { cause: error });
    }
    warn(`${error.message}. Taking "${start}" and all below it instead`);
    return undefined;
  }
}

/** Whether the caller can read `name` as a member of a tree. */
async function isWalkable(client: KubeClient, name: string): Promise<boolean> {
  try {
    const namespace = await client.find(Namespace, { name });
    if (!namespace?.metadata.labels?.[name + hnc.labels.depthSuffix]) return false;
    await client.list(HierarchyConfiguration, { namespace: name });
    return true;
  } catch (error) {
    if (error instanceof ForbiddenError) return false;
    throw error;
  }
}
