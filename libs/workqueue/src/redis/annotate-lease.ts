import { Lease, type KubeClient, type ObjectName } from 'coppice/kube';

interface LeaseChange {
  /** The Lease as it was just read, if there is one. */
  stored: Lease | undefined;
  annotations: Record<string, string>;
  signal?: AbortSignal;
}

/** Sets annotations on a Lease, which is created if need be. Rejects if another writer comes between. */
export async function annotateLease(
  client: KubeClient,
  name: ObjectName,
  { stored, annotations, signal }: LeaseChange,
): Promise<void> {
  const lease: Lease = {
    apiVersion: Lease.apiVersion,
    kind: Lease.kind,
    metadata: {
      ...(stored?.metadata ?? name),
      annotations: { ...stored?.metadata.annotations, ...annotations },
    },
  };
  await (stored ? client.update(lease, { signal }) : client.create(lease, { signal }));
}
