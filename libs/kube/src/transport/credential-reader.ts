import { readFile } from 'node:fs/promises';
import type { RequestOptions } from 'node:https';
import { isIP } from 'node:net';
import { checkServerIdentity, type ConnectionOptions } from 'node:tls';
import type { KubeConfig } from '@kubernetes/client-node';
import { messageOf } from '../errors.ts';
import { runExecPlugin, type ExecCredential } from './exec-plugin.ts';
import type { UserEntry } from './kubeconfig-file.ts';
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
  #fromPlugin: ExecCredential | undefined;
  #provider: KubeConfig | undefined;

  constructor(config: ResolvedKubeconfig) {
    this.#config = config;
  }

  /** `signal` kills the exec plugin. */
  async read(signal: AbortSignal): Promise<Credential> {
    const { server, cluster, user } = this.#config;
    const headers = impersonationHeaders(user);
    // Like kubectl, send no secret in the clear.
    if (new URL(server).protocol === 'http:') return { headers, tls: {}, certificate: '' };
    const ca = await readPem(cluster, 'certificate-authority');
    let cert = await readPem(user, 'client-certificate');
    let key = cert && (await readPem(user, 'client-key'));
    let authorization = (await staticAuthorization(user)) ?? (await this.#askProvider());
    if (user.exec && !authorization && !cert) {
      const expiry = this.#fromPlugin?.expirationTimestamp;
      if (!this.#fromPlugin || (expiry && Date.parse(expiry) <= Date.now()))
        this.#fromPlugin = await runExecPlugin(user.exec, { cluster, ca, signal });
      const { token, clientCertificateData, clientKeyData } = this.#fromPlugin;
      if (token) authorization = `Bearer ${token.trim()}`;
      if (clientCertificateData && clientKeyData)
        [cert, key] = [Buffer.from(clientCertificateData), Buffer.from(clientKeyData)];
    }
    const tls = {
      ca,
      // Go trusts every certificate in the bundle; OpenSSL by default only the self-signed ones.
      allowPartialTrustChain: ca !== undefined,
      cert,
      key,
      rejectUnauthorized: !cluster['insecure-skip-tls-verify'],
      ...expectingName(cluster['tls-server-name']),
    };
    if (authorization) headers.authorization = authorization;
    return { headers, tls, certificate: String(cert ?? '') };
  }

  /** client-node refreshes OIDC tokens. Importing it costs 70 MB, so it is loaded only for that. */
  async #askProvider(): Promise<string | undefined> {
    const authProvider = this.#config.user['auth-provider'];
    if (!authProvider) return undefined;
    if (!this.#provider) {
      this.#provider = new (await import('@kubernetes/client-node')).KubeConfig();
      this.#provider.loadFromOptions({
        currentContext: 'it',
        contexts: [{ name: 'it', cluster: 'it', user: 'it' }],
        // client-node needs an address to make its HTTP agent, which is never used.
        clusters: [{ name: 'it', server: 'https://unused', skipTLSVerify: false }],
        users: [{ name: 'it', authProvider }],
      });
    }
    const options: RequestOptions = {};
    await this.#provider.applyToHTTPSOptions(options);
    return (options.headers as Record<string, string> | undefined)?.Authorization;
  }
}

/** A token file comes before a token, which stands in while the file cannot be read. */
async function staticAuthorization({ token, tokenFile, username, password }: UserEntry) {
  const fromFile =
    tokenFile &&
    (await readFile(tokenFile, 'utf8').catch((cause: unknown) => {
      if (!token) throw new Error(`tokenFile: ${messageOf(cause)}`, { cause });
      return undefined;
    }));
  const bearer = [fromFile?.trim(), token?.trim()].find(Boolean);
  if (bearer) return `Bearer ${bearer}`;
  if (!username) return undefined;
  return `Basic ${Buffer.from(`${username}:${password ?? ''}`).toString('base64')}`;
}

/** Reads `field`, which names a file, or its twin that holds the data. */
async function readPem<Field extends string>(
  entry: Partial<Record<NoInfer<Field | `${Field}-data`>, string | null>>,
  field: Field,
): Promise<Buffer | undefined> {
  const [file, data] = [entry[field], entry[`${field}-data`]];
  const pem = data
    ? Buffer.from(data, 'base64')
    : file &&
      (await readFile(file).catch((cause: unknown) => {
        throw new Error(`${field}: ${messageOf(cause)}`, { cause });
      }));
  if (!pem) return undefined;
  if (pem.includes('-----BEGIN ')) return pem;
  throw new Error(`${data ? `${field}-data` : `the ${field} ${JSON.stringify(file)}`} is not PEM`);
}

/** SNI cannot carry an address, so one is only checked against the certificate. */
function expectingName(name: string | null | undefined): ConnectionOptions {
  if (!name) return {};
  if (!isIP(name)) return { servername: name };
  return { checkServerIdentity: (_host, certificate) => checkServerIdentity(name, certificate) };
}

function impersonationHeaders(user: UserEntry): Credential['headers'] {
  const extra = Object.entries(user['as-user-extra'] ?? {}).map(
    // The server lower-cases a header's name and then decodes it, as client-go expects.
    ([key, values]) => [`extra-${encodeKey(key)}`, values] as const,
  );
  const fields = [
    ['user', [user.as]],
    ['uid', [user['as-uid']]],
    ['group', user['as-groups']],
    ...extra,
  ] as const;
  const headers: Credential['headers'] = {};
  for (const [name, values] of fields) {
    // Node writes a header's characters as single bytes, and the server reads UTF-8.
    const encoded = (values ?? []).flatMap((it) => (it ? Buffer.from(it).toString('latin1') : []));
    if (encoded.length > 0) headers[`impersonate-${name}`] = encoded;
  }
  return headers;
}

function encodeKey(key: string): string {
  return encodeURIComponent(key).replaceAll('(', '%28').replaceAll(')', '%29');
}
