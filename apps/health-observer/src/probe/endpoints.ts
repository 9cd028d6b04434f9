import { isIP } from 'node:net';
import type { Pod, Service } from 'coppice/kube';

export interface PodEndpoint {
  host: string;
  port: number;
}

/**
 * Where a probe may go: the Pods that `service` selects, ready ones first, in a fixed order. A
 * tenant can write any address into a Service or its Endpoints, so only a Pod's own is trusted.
 * Throws, saying why, if there is none.
 */
export function endpointsOf(
  service: Service,
  port: number,
  select: (labels: Record<string, string>) => Pod[],
): PodEndpoint[] {
  const { type, selector = {}, ports = [] } = service.spec ?? {};
  const name = `the Service "${service.metadata.name}"`;
  if (type === 'ExternalName') throw new Error(`${name} is an ExternalName, which is never probed`);
  if (Object.keys(selector).length === 0) throw new Error(`${name} has no selector`);
  const servicePort = ports.find((it) => it.port === port && isTcp(it));
  if (!servicePort) throw new Error(`${name} has no TCP port ${port}`);
  const { targetPort = port } = servicePort;

  const pods = select(selector).filter(ownsItsAddress);
  if (pods.length === 0) {
    throw new Error(`${name} selects no running Pod that has an IP and is off the host network`);
  }
  const endpoints = pods.sort(readyFirst).flatMap((pod) => {
    const number = typeof targetPort === 'number' ? targetPort : namedPort(pod, targetPort);
    return number ? [{ host: pod.status?.podIP ?? '', port: number }] : [];
  });
  if (endpoints.length === 0) throw new Error(`no Pod of ${name} has a port named ${targetPort}`);
  return endpoints;
}

/** Keeps only the fields of a Pod that {@link endpointsOf} reads, to save memory in the cache. */
export function trimPod({ apiVersion, kind, metadata, spec, status }: Pod): Pod {
  const { name, labels, deletionTimestamp } = metadata;
  const containers = [...(spec?.containers ?? []), ...(spec?.initContainers ?? [])];
  return {
    apiVersion,
    kind,
    metadata: { name, labels, deletionTimestamp },
    spec: {
      hostNetwork: spec?.hostNetwork,
      containers: containers.map(({ name, ports }) => ({ name, ports })),
    },
    status: {
      phase: status?.phase,
      podIP: status?.podIP,
      conditions: status?.conditions?.filter(({ type }) => type === 'Ready'),
    },
  };
}

/** A Pod that has ended, or is ending, still shows an IP that may by now be another tenant's. */
function ownsItsAddress({ metadata, spec, status = {} }: Pod): boolean {
  const hasEnded = status.phase === 'Succeeded' || status.phase === 'Failed';
  if (hasEnded || metadata.deletionTimestamp || spec?.hostNetwork) return false;
  return isIP(status.podIP ?? '') !== 0;
}

function readyFirst(a: Pod, b: Pod): number {
  const isReady = ({ status }: Pod) =>
    status?.conditions?.some((it) => it.type === 'Ready' && it.status === 'True') ?? false;
  return Number(isReady(b)) - Number(isReady(a)) || (a.metadata.name < b.metadata.name ? -1 : 1);
}

function namedPort({ spec }: Pod, name: string): number | undefined {
  const ports = spec?.containers.flatMap((container) => container.ports ?? []);
  return ports?.find((it) => it.name === name && isTcp(it))?.containerPort;
}

function isTcp({ protocol = 'TCP' }: { protocol?: string }): boolean {
  return protocol === 'TCP';
}
