import { KubeClient } from 'coppice/kube';

/** kubectl's flags for choosing a cluster. */
export interface ClusterFlags {
  kubeconfig?: string;
  context?: string;
}

export function connect({ kubeconfig, context }: ClusterFlags): Promise<KubeClient> {
  return KubeClient.connect({ kubeconfig, context });
}
