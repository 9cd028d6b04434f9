import { KubeClient } from 'coppice/kube';
import { warn } from './output.ts';

/** kubectl's flags for choosing a cluster, and who to be in it. */
export interface ClusterFlags {
  kubeconfig?: string;
  context?: string;
  cluster?: string;
  user?: string;
  server?: string;
  token?: string;
  as?: string;
  asUid?: string;
  asGroup?: string[];
  requestTimeout?: number;
}

/** Connects to the cluster that kubectl would, as the same user. */
export function connect(flags: ClusterFlags): Promise<KubeClient> {
  const { kubeconfig, context, cluster, user, server, token, as, asUid, asGroup } = flags;
  return KubeClient.connect({
    kubeconfig: kubeconfig === '' ? undefined : kubeconfig,
    context,
    podAccount: 'last',
    overrides: { cluster, user, server, token, as, asUid, asGroups: asGroup },
    requestTimeoutMs: flags.requestTimeout,
    onWarning: warn,
  });
}

/** The arguments that make kubectl the same user of the same cluster. */
export function kubectlArgs(flags: ClusterFlags): string[] {
  const names = ['kubeconfig', 'context', 'cluster', 'user', 'server', 'token', 'as'] as const;
  return [
    ...names.flatMap((name) => (flags[name] ? [`--${name}=${flags[name]}`] : [])),
    ...(flags.asUid ? [`--as-uid=${flags.asUid}`] : []),
    ...(flags.asGroup ?? []).map((group) => `--as-group=${group}`),
  ];
}
