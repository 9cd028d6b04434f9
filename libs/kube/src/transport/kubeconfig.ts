import { readFile } from 'node:fs/promises';
import { isIPv6 } from 'node:net';
import path from 'node:path';
import {
  readKubeconfig,
  type ClusterEntry,
  type KubeconfigFile,
  type UserEntry,
} from './kubeconfig-file.ts';
import { clusterProblem, userProblem } from './kubeconfig-rules.ts';
import { proxyFor } from './proxy.ts';

/** Environment variables, such as `process.env`. */
export type Environment = Readonly<Record<string, string | undefined>>;

export interface KubeconfigOptions {
  /** A file, or several joined as in KUBECONFIG. By default: KUBECONFIG, the pod's own account, ~/.kube/config. */
  kubeconfig?: string;
  /** The kubeconfig's current context by default. */
  context?: string;
  /**
   * When a pod's own account is used. `first`, the default, suits an operator: whenever no
   * kubeconfig or context is named. `last` is as for kubectl: only if no kubeconfig gives a server.
   */
  podAccount?: 'first' | 'last';
  /** As kubectl's flags: `cluster` and `user` name entries, and the others replace one field each. */
  overrides?: {
    cluster?: string;
    user?: string;
    server?: string;
    token?: string;
    as?: string;
    asUid?: string;
    asGroups?: readonly string[];
  };
  /** The process's environment by default. */
  env?: Environment;
}

/** One context's cluster and user, with every path absolute. */
export interface ResolvedKubeconfig {
  context?: string;
  server: string;
  proxy?: URL;
  namespace: string;
  cluster: ClusterEntry;
  user: UserEntry;
}

/** What the files or the pod say, before the overrides. */
interface Selection {
  context?: string;
  namespace?: string;
  cluster: ClusterEntry;
  user: UserEntry;
}

const serviceAccountDir = '/var/run/secrets/kubernetes.io/serviceaccount';

/** In a kubeconfig, a flag or a variable, an empty value is the same as none. */
const given = (value: string | null | undefined) =>
  value === '' ? undefined : (value ?? undefined);

/**
 * Finds the cluster and the user, and applies the overrides. Throws if there is no usable context,
 * or if kubectl would refuse it.
 */
export async function loadKubeconfig(
  options: KubeconfigOptions,
  accountDir = serviceAccountDir,
): Promise<ResolvedKubeconfig> {
  const { kubeconfig, env = process.env, podAccount = 'first', overrides = {} } = options;
  const named = kubeconfig ?? given(env.KUBECONFIG);
  const inPod = Boolean(env.KUBERNETES_SERVICE_HOST);
  if (inPod && podAccount === 'first' && named === undefined && !options.context) {
    // A proxy in an operator's environment is there for what lies outside the cluster.
    return resolve(await podSelection(env, accountDir, overrides.token), overrides, {});
  }
  const home = given(env.HOME) ?? env.USERPROFILE;
  const paths = (named ?? (home ? path.join(home, '.kube', 'config') : ''))
    .split(path.delimiter)
    .filter(Boolean);
  const files = (await Promise.all(paths.map(readKubeconfig))).filter((file) => file !== undefined);
  const notFound = `found no kubeconfig at ${JSON.stringify(paths)}`;
  if (files.length === 0 && kubeconfig !== undefined) throw new Error(notFound);
  const { whyNoServer, ...selection } = select(files, options);
  const fallsBack = inPod && podAccount === 'last';
  if (whyNoServer && !overrides.server) {
    if (!fallsBack)
      throw new Error(files.length > 0 ? whyNoServer : `${notFound}; set KUBECONFIG to one`);
    Object.assign(selection, await podSelection(env, accountDir, overrides.token), {
      namespace: selection.namespace,
    });
  }
  if (fallsBack) {
    selection.namespace ??=
      given(env.POD_NAMESPACE) ?? (await podNamespace(accountDir).catch(() => undefined));
  }
  return resolve(selection, overrides, env);
}

async function podNamespace(dir: string): Promise<string> {
  const namespace = await readFile(path.join(dir, 'namespace'), 'utf8').catch((cause: unknown) => {
    throw new Error('this pod has no service account; set automountServiceAccountToken', { cause });
  });
  return namespace.trim();
}

async function podSelection(env: Environment, dir: string, token?: string): Promise<Selection> {
  const { KUBERNETES_SERVICE_HOST: host = '', KUBERNETES_SERVICE_PORT: port = '443' } = env;
  return {
    namespace: await podNamespace(dir),
    cluster: {
      server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
      'certificate-authority': path.join(dir, 'ca.crt'),
    },
    user: token ? {} : { tokenFile: path.join(dir, 'token') },
  };
}

/** Files merge as for kubectl: the first to name an entry wins. (client-node takes the last.) */
function select(
  files: KubeconfigFile[],
  { context: wanted, overrides = {} }: KubeconfigOptions,
): Selection & { whyNoServer?: string } {
  const find = <List extends 'contexts' | 'clusters' | 'users'>(list: List, name = '') =>
    files
      .flatMap((file): NonNullable<KubeconfigFile[List]>[number][] => file[list] ?? [])
      .find((entry) => (entry.name ?? '') === name);
  const missing = (what: string, name = '') =>
    `the kubeconfig has no ${what} ${JSON.stringify(name)}`;

  const context =
    given(wanted) ?? files.map((file) => given(file['current-context'])).find(Boolean);
  const contextEntry = find('contexts', context);
  if (context && !contextEntry) throw new Error(missing('context', context));
  const names = contextEntry?.context;
  const clusterName = given(overrides.cluster) ?? given(names?.cluster);
  const clusterEntry = find('clusters', clusterName);
  if (overrides.cluster && !clusterEntry) throw new Error(missing('cluster', clusterName));
  const userName = given(overrides.user) ?? given(names?.user);
  const userEntry = find('users', userName);
  const cluster = clusterEntry?.cluster ?? {};
  // A context may name a missing user where none is needed, as with `kubectl proxy`.
  const needsUser = cluster.server?.startsWith('https:') && !overrides.token;
  if (userName && !userEntry && (overrides.user || needsUser))
    throw new Error(missing('user', userName));

  const user = userEntry?.user ?? {};
  const selection = { context, namespace: given(names?.namespace), cluster, user };
  if (cluster.server) return selection;
  const whyNoServer = clusterEntry
    ? `the kubeconfig's cluster ${JSON.stringify(clusterName)} has no server`
    : context
      ? missing('cluster', clusterName)
      : 'the kubeconfig has no current-context; name a context';
  return { ...selection, whyNoServer };
}

function resolve(
  { context, namespace = 'default', ...entries }: Selection,
  { server: otherServer, token, as, asUid, asGroups }: NonNullable<KubeconfigOptions['overrides']>,
  env: Environment,
): ResolvedKubeconfig {
  const cluster = {
    ...entries.cluster,
    ...(otherServer && { server: otherServer, 'tls-server-name': undefined }),
  };
  const user = {
    ...entries.user,
    ...(token && { token }),
    ...(as && { as }),
    ...(asUid && { 'as-uid': asUid }),
    ...(asGroups?.length && { 'as-groups': [...asGroups] }),
  };
  const invalid = (what: string, problem: string) =>
    new Error(
      `the ${what}${context ? ` of the context ${JSON.stringify(context)}` : ''} ${problem}`,
    );
  const address = cluster.server ?? '';
  const server = address.includes('://') ? address : `http://${address}`;
  const url = URL.parse(server);
  if (!url || !['https:', 'http:'].includes(url.protocol))
    throw invalid('cluster', `has the server ${JSON.stringify(address)}, which is not an HTTP URL`);
  const [ofCluster, ofUser] = [clusterProblem(cluster), userProblem(user)];
  if (ofCluster) throw invalid('cluster', ofCluster);
  if (ofUser) throw invalid('user', ofUser);
  const proxy = proxyFor(url, given(cluster['proxy-url']), env);
  return { context, server, proxy, namespace, cluster, user };
}
