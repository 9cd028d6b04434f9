import { ClusterRole, RoleBinding, ServiceAccount } from 'coppice/kube';
import { createSubnamespace } from '../tenants/subnamespace.ts';
import type { DevSandbox } from './sandbox.ts';

/** The account of the tenant that `coppice dev` adds. It is `admin` in its namespace and below. */
export const devTenant = { namespace: 'dev-tenant', name: 'tenant' };

/** Adds the tenant unless it is there, and writes its kubeconfig to `file`. */
export async function addTenant(sandbox: DevSandbox, file: string): Promise<void> {
  const { client, info } = sandbox;
  const subnamespace = { parent: info.root, name: devTenant.namespace, timeoutMs: 120_000 };
  await createSubnamespace(client, subnamespace);
  await client.apply({ ...ServiceAccount, metadata: devTenant });
  await client.apply({
    ...RoleBinding,
    metadata: devTenant,
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: ClusterRole.kind, name: 'admin' },
    subjects: [{ kind: ServiceAccount.kind, ...devTenant }],
  });
  await sandbox.writeKubeconfig(file, devTenant);
}
