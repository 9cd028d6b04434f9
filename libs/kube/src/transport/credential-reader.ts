import { readFile } from 'node:fs/promises';
import type { RequestOptions } from 'node:https';
import type { ConnectionOptions } from 'node:tls';
import type { KubeConfig } from '@kubernetes/client-node';
import type { ResolvedKubeconfig } from './kubeconfig.ts';

/** What authenticates a client: headers for each request, and TLS options for each connection. */
export interface Credential {
  headers: Record<string, string | string[]>;
  tls: ConnectionOptions;
  /** Changes when connections made with an earlier credential must be replaced. */
  certificate: string;
}

/**
 * Reads the credential of a kubeconfig's user. An exec plugin's answer is reused until it expires.
 */
export class CredentialReader {
  readonly #config: ResolvedKubeconfig;
  #plugin: KubeConfig | undefined;

  constructor(config: ResolvedKubeconfig) {
    this.#config = config;
  }

  async read(): Promise<Credential> {
    const { cluster, user } = this.#config;
    const plugin = user.exec || user['auth-provider'] ? await this.#askPlugin() : {};
    const token = user.tokenFile ? await readFile(user.tokenFile, 'utf8') : user.token;
    const basic = user.username && Buffer.from(`${user.username}:${user.password ?? ''}`);
    const headers = {
      ...(basic && { Authorization: `Basic ${basic.toString('base64')}` }),
      ...(plugin.headers as Credential['headers'] | undefined),
      ...(token && { Authorization: `Bearer ${token.trim()}` }),
      ...(user.as && { 'Impersonate-User': user.as }),
      ...(user['as-groups'] && { 'Impersonate-Group': user['as-groups'] }),
    };
    const tls = {
      ca: await pem(cluster['certificate-authority-data'], cluster['certificate-authority']),
      cert: plugin.cert ?? (await pem(user['client-certificate-data'], user['client-certificate'])),
      key: plugin.key ?? (await pem(user['client-key-data'], user['client-key'])),
      rejectUnauthorized: !cluster['insecure-skip-tls-verify'],
      ...(cluster['tls-server-name'] && { servername: cluster['tls-server-name'] }),
    };
    return { headers, tls, certificate: String(tls.cert ?? '') };
  }

  async #askPlugin(): Promise<RequestOptions> {
    const options = {};
    this.#plugin ??= await loadPlugin(this.#config);
    await this.#plugin.applyToHTTPSOptions(options);
    return options;
  }
}

async function pem(data: string | null | undefined, file: string | null | undefined) {
  if (data) return Buffer.from(data, 'base64');
  return file ? readFile(file) : undefined;
}

/**
 * client-node runs exec plugins and auth providers. Importing it costs 70 MB, so it is loaded only
 * for them.
 */
async function loadPlugin({ cluster, user }: ResolvedKubeconfig): Promise<KubeConfig> {
  const { KubeConfig } = await import('@kubernetes/client-node');
  const config = new KubeConfig();
  config.loadFromOptions({
    currentContext: 'it',
    contexts: [{ name: 'it', cluster: 'it', user: 'it' }],
    // client-node needs an address to make its HTTP agent, which is never used.
    clusters: [{ name: 'it', server: 'https://unused', skipTLSVerify: false }],
    users: [
      { name: 'it', exec: withExecInfo(user.exec, cluster), authProvider: user['auth-provider'] },
    ],
  });
  return config;
}

/** Plugins learn from KUBERNETES_EXEC_INFO which API version to answer in; client-node omits it. */
function withExecInfo(
  exec: ResolvedKubeconfig['user']['exec'],
  cluster: ResolvedKubeconfig['cluster'],
) {
  if (!exec) return undefined;
  const spec = { interactive: false, cluster: exec.provideClusterInfo ? cluster : undefined };
  const value = JSON.stringify({ apiVersion: exec.apiVersion, kind: 'ExecCredential', spec });
  const env: unknown[] = Array.isArray(exec.env) ? exec.env : [];
  return { ...exec, env: [...env, { name: 'KUBERNETES_EXEC_INFO', value }] };
}
