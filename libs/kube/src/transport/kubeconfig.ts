import { readFile } from 'node:fs/promises';
import { isIPv6 } from 'node:net';
import path from 'node:path';
import { LineCounter, parse, YAMLError } from 'yaml';
import { z } from 'zod';
import { messageOf } from '../errors.ts';

/** Environment variables, such as `process.env`. */
export type Environment = Readonly<Record<string, string | undefined>>;

export interface KubeconfigOptions {
  /** A file, or several joined as in KUBECONFIG. By default: KUBECONFIG, the pod's own account, ~/.kube/config. */
  kubeconfig?: string;
  /** The kubeconfig's current context by default. */
  context?: string;
  /** As kubectl's flags: `cluster` and `user` name entries, and a `token` replaces the user's credentials. */
  overrides?: {
    cluster?: string;
    user?: string;
    server?: string;
    token?: string;
    as?: string;
    asGroups?: readonly string[];
  };
  /** The process's environment by default. */
  env?: Environment;
}

const text = z.string().nullish();
const clusterSchema = z.looseObject({
  server: text,
  'proxy-url': text,
  'certificate-authority': text,
  'certificate-authority-data': text,
  'tls-server-name': text,
  'insecure-skip-tls-verify': z.boolean().nullish(),
});
const userSchema = z.looseObject({
  token: text,
  tokenFile: text,
  username: text,
  password: text,
  as: text,
  'as-groups': z.array(z.string()).nullish(),
  'client-certificate-data': text,
  'client-key-data': text,
  'auth-provider': z.looseObject({}).nullish(),
  'client-certificate': text,
  'client-key': text,
  exec: z.looseObject({ command: z.string() }).nullish(),
});
const name = z.coerce.string();
const fileSchema = z.object({
  'current-context': name.nullish(),
  clusters: z.array(z.object({ name, cluster: clusterSchema.nullish() })).nullish(),
  users: z.array(z.object({ name, user: userSchema.nullish() })).nullish(),
  contexts: z
    .array(
      z.object({
        name,
        context: z
          .object({ cluster: name.nullish(), user: name.nullish(), namespace: name.nullish() })
          .nullish(),
      }),
    )
    .nullish(),
});
type KubeconfigFile = z.infer<typeof fileSchema>;

/** One context's cluster and user, with every path absolute. */
export interface ResolvedKubeconfig {
  context?: string;
  server: string;
  namespace: string;
  cluster: z.infer<typeof clusterSchema>;
  user: z.infer<typeof userSchema>;
}

const serviceAccountDir = '/var/run/secrets/kubernetes.io/serviceaccount';

/**
 * Finds the cluster and the user, and applies the overrides. Throws if there is no usable context.
 */
export async function loadKubeconfig(
  options: KubeconfigOptions,
  accountDir = serviceAccountDir,
): Promise<ResolvedKubeconfig> {
  const config = await findKubeconfig(options, accountDir);
  const { server = config.server, token, as, asGroups } = options.overrides ?? {};
  const user = token ? { token } : config.user;
  return {
    ...config,
    server: server.includes('://') ? server : `https://${server}`,
    user: as ? { ...user, as, 'as-groups': asGroups?.slice() } : user,
  };
}

/**
 * Files merge as kubectl merges them: a missing one is skipped and the first to name an entry wins.
 * (client-node takes the last, and throws on a repeated name.)
 */
async function findKubeconfig(
  options: KubeconfigOptions,
  accountDir: string,
): Promise<ResolvedKubeconfig> {
  const { kubeconfig, context, env = process.env } = options;
  const named = kubeconfig ?? (env.KUBECONFIG === '' ? undefined : env.KUBECONFIG);
  if (named === undefined && !context && env.KUBERNETES_SERVICE_HOST) {
    return inClusterConfig(env.KUBERNETES_SERVICE_HOST, env.KUBERNETES_SERVICE_PORT, accountDir);
  }
  const home = env.HOME ?? env.USERPROFILE;
  const paths = (named ?? (home ? path.join(home, '.kube', 'config') : ''))
    .split(path.delimiter)
    .filter(Boolean);
  const files = (await Promise.all(paths.map(readKubeconfig))).filter((file) => file !== undefined);
  if (files.length === 0) {
    const advice = kubeconfig === undefined ? '; set KUBECONFIG to one' : '';
    throw new Error(`found no kubeconfig at ${JSON.stringify(paths)}${advice}`);
  }
  return selectContext(files, options);
}

async function inClusterConfig(
  host: string,
  port = '443',
  dir: string,
): Promise<ResolvedKubeconfig> {
  const namespace = await readFile(path.join(dir, 'namespace'), 'utf8').catch((cause: unknown) => {
    throw new Error('this pod has no service account; set automountServiceAccountToken', { cause });
  });
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  return {
    server,
    namespace: namespace.trim(),
    cluster: { server, 'certificate-authority': path.join(dir, 'ca.crt') },
    user: { tokenFile: path.join(dir, 'token') },
  };
}

async function readKubeconfig(file: string): Promise<KubeconfigFile | undefined> {
  const lineCounter = new LineCounter();
  try {
    // Pretty errors quote the line, which may contain a token.
    const yaml: unknown = parse(await readFile(file, 'utf8'), {
      prettyErrors: false,
      merge: true,
      lineCounter,
    });
    return withAbsolutePaths(fileSchema.parse(yaml ?? {}), path.dirname(file));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    const why = error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error);
    const line =
      error instanceof YAMLError ? ` at line ${lineCounter.linePos(error.pos[0]).line}` : '';
    throw new Error(`cannot read the kubeconfig ${JSON.stringify(file)}${line}: ${why}`, {
      cause: error,
    });
  }
}

function withAbsolutePaths(file: KubeconfigFile, dir: string): KubeconfigFile {
  for (const { cluster } of file.clusters ?? []) {
    if (cluster)
      cluster['certificate-authority'] &&= path.resolve(dir, cluster['certificate-authority']);
  }
  for (const { user } of file.users ?? []) {
    if (!user) continue;
    for (const field of ['tokenFile', 'client-certificate', 'client-key'] as const) {
      user[field] &&= path.resolve(dir, user[field]);
    }
    if (user.exec?.command.includes(path.sep))
      user.exec.command = path.resolve(dir, user.exec.command);
  }
  return file;
}

function selectContext(
  files: KubeconfigFile[],
  { context: wanted, overrides }: KubeconfigOptions,
): ResolvedKubeconfig {
  const context = wanted ?? files.map((file) => file['current-context']).find(Boolean);
  if (!context) throw new Error('the kubeconfig has no current-context; name a context');
  const entry = <T extends { name: string }>(what: string, key: string, entries: T[]): T => {
    const found = entries.find((candidate) => candidate.name === key);
    if (!found) throw new Error(`the kubeconfig has no ${what} ${JSON.stringify(key)}`);
    return found;
  };
  const names = entry(
    'context',
    context,
    files.flatMap((file) => file.contexts ?? []),
  ).context;
  const { cluster } = entry(
    'cluster',
    overrides?.cluster ?? names?.cluster ?? '',
    files.flatMap((file) => file.clusters ?? []),
  );
  const userName = overrides?.user ?? names?.user;
  const user = userName
    ? entry(
        'user',
        userName,
        files.flatMap((file) => file.users ?? []),
      ).user
    : {};
  if (!cluster?.server)
    throw new Error(`the kubeconfig's context ${JSON.stringify(context)} has no server`);
  const namespace = names?.namespace?.length ? names.namespace : 'default';
  return { context, server: cluster.server, namespace, cluster, user: user ?? {} };
}
