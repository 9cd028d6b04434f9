import {
  ClusterRole,
  ClusterRoleBinding,
  Job,
  Role,
  RoleBinding,
  ServiceAccount,
  type KubeClient,
  type KubeObject,
} from 'coppice/kube';
import { partOf } from '../release.ts';
import { forEachObject } from './objects.ts';

const name = 'coppice-uninstall';

/** Those of the pre-delete hook's Job, account, roles and bindings that exist. */
export async function findHookObjects(
  client: KubeClient,
  namespace: string,
): Promise<KubeObject[]> {
  const found = await Promise.all([
    ...[ClusterRoleBinding, ClusterRole].map((kind) => client.find<KubeObject>(kind, { name })),
    ...[Job, RoleBinding, Role, ServiceAccount].map((kind) =>
      client.find<KubeObject>(kind, { namespace, name }),
    ),
  ]);
  return found.flatMap((it) => (it?.metadata.labels?.[partOf] === 'coppice' ? it : []));
}

/**
 * Leaves the hook's objects to the garbage collector. The roles go with the ClusterRoleBinding, so
 * the hook can give up every right in one request. The account goes with the Job, whose time to live
 * runs out even if the pod was killed.
 */
export async function linkHookObjects(client: KubeClient, objects: KubeObject[]): Promise<void> {
  const ownerKinds: Record<string, string | undefined> = {
    ClusterRole: ClusterRoleBinding.kind,
    Role: ClusterRoleBinding.kind,
    RoleBinding: ClusterRoleBinding.kind,
    ServiceAccount: Job.kind,
  };
  await forEachObject(objects, async (object) => {
    const owner = objects.find(({ kind }) => kind === ownerKinds[object.kind]);
    if (!owner) return;
    const { apiVersion, kind, metadata } = owner;
    const ownerReferences = [{ apiVersion, kind, name, uid: metadata.uid }];
    await client.patch(object, { metadata: { uid: object.metadata.uid, ownerReferences } });
  });
}
