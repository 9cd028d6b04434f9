import type { Deployment, Pod, Service } from 'coppice/kube';

/** Gives the items at one of the API server's paths. */
export type List = <T>(path: string) => Promise<T[]>;

/**
 * The `targetPort` of the Service that `host` is the cluster IP or the DNS name of, or undefined if
 * there is no such Service. A port's name is looked for in the Pods and Deployments that the Service
 * selects. Throws if the Service lacks `port`, or no container has that name.
 */
export async function servicePort(list: List, host: string, port: number) {
  const service = (await list<Service>('/api/v1/services')).find((it) => isAt(it, host));
  if (!service) return undefined;
  const { namespace = '', name } = service.metadata;
  const target = service.spec?.ports?.find((it) => it.port === port)?.targetPort;
  if (target === undefined) throw new Error(`the Service ${namespace}/${name} has no port ${port}`);
  if (typeof target === 'number') return target;

  const selector = Object.entries(service.spec?.selector ?? {});
  const deployments = await list<Deployment>(`/apis/apps/v1/namespaces/${namespace}/deployments`);
  const pods = await list<Pod>(`/api/v1/namespaces/${namespace}/pods`);
  const named = [...pods, ...deployments.flatMap(({ spec }) => spec?.template ?? [])]
    .filter(({ metadata }) => selector.every(([key, value]) => metadata?.labels?.[key] === value))
    .flatMap(({ spec }) => spec?.containers ?? [])
    .flatMap(({ ports }) => ports ?? [])
    .find((it) => it.name === target);
  if (named) return named.containerPort;
  throw new Error(
    `no Pod or Deployment of the Service ${namespace}/${name} has a port named ${target}; give its targetPort as a number`,
  );
}

function isAt({ metadata, spec }: Service, host: string): boolean {
  const name = `${metadata.name}.${metadata.namespace ?? ''}.svc`;
  return [name, `${name}.cluster.local`, ...(spec?.clusterIPs ?? [])].includes(host);
}
