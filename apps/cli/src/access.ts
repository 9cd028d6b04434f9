import type { KubeClient } from 'coppice/kube';

export interface ResourceAttributes {
  verb: string;
  group?: string;
  resource: string;
  /** Left out, it means the whole cluster. */
  namespace?: string;
}

/** Asks the API server whether a service account, or else the caller, may do something. */
export async function isAllowed(
  client: KubeClient,
  resourceAttributes: ResourceAttributes,
  account?: { namespace: string; name: string },
): Promise<boolean> {
  const subject = account && {
    user: `system:serviceaccount:${account.namespace}:${account.name}`,
    groups: ['system:serviceaccounts', `system:serviceaccounts:${account.namespace}`],
  };
  const review = await client.request({
    method: 'POST',
    path: `/apis/authorization.k8s.io/v1/${account ? '' : 'self'}subjectaccessreviews`,
    body: { spec: { resourceAttributes, ...subject } },
  });
  return (review as { status: { allowed: boolean } }).status.allowed;
}
