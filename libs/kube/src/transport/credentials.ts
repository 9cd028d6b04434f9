import { readFile } from 'node:fs/promises';
import type { RequestOptions } from 'node:https';
import type { ConnectionOptions } from 'node:tls';
import type { KubeConfig } from '@kubernetes/client-node';
import type { Clock } from 'coppice/telemetry';
import { messageOf } from '../errors.ts';
import type { Target } from './kubeconfig.ts';

/** What proves who we are: headers for each request, and TLS options for each connection. */
export interface Credential {
  headers: Record<string, string | string[]>;
  tls: ConnectionOptions;
  /** Changes when connections made with an earlier credential must be replaced. */
  certificate: string;
}

/** Token and certificate files are read again this often, as client-go does. */
const maxAgeMs = 60_000;
/** A refused credential is renewed at most this often, so a revoked user starts no plugin storm. */
const minAgeMs = 1_000;
/** A plugin that hangs is given up, so that a later request can start another. */
const pluginMs = 50_000;

/** Keeps the current credential. However many requests wait, one exec plugin runs. */
export class Credentials {
  readonly #clock: Clock;
  readonly #reload: () => Promise<Target>;
  #target: Target;
  #config: KubeConfig | undefined;
  #current: Credential | undefined;
  #pending: Promise<Credential> | undefined;
  #readAt = -Infinity;
  #renewedAt = -Infinity;

  constructor(target: Target, reload: () => Promise<Target>, clock: Clock) {
    this.#target = target;
    this.#reload = reload;
    this.#clock = clock;
  }

  get(): Credential | Promise<Credential> {
    if (this.#pending) return this.#pending;
    if (this.#current && this.#clock.now() - this.#readAt < maxAgeMs) return this.#current;
    // The old one may well be good still. If it is not, the server refuses it.
    const old = this.#current;
    return this.#share(
      this.#read().catch((error: unknown) => {
        if (!old) throw error;
        this.#readAt = this.#clock.now();
        return old;
      }),
    );
  }

  /** Says that the server refused `credential`. Returns whether `get` may now give a better one. */
  refuse(credential: Credential): boolean {
    if (this.#pending || credential !== this.#current) return true;
    if (this.#clock.now() - this.#renewedAt < minAgeMs) return false;
    this.#renewedAt = this.#clock.now();
    this.#share(this.#renew()).catch(() => undefined); // Whoever calls `get` is told.
    return true;
  }

  #share(reading: Promise<Credential>): Promise<Credential> {
    return (this.#pending = reading.finally(() => (this.#pending = undefined)));
  }

  #inTime(work: Promise<void>): Promise<void> {
    return new Promise((resolve, reject) => {
      const late = () => reject(new Error(`the exec plugin gave no answer in ${pluginMs} ms`));
      void work.then(resolve, reject).finally(this.#clock.after(pluginMs, late));
    });
  }

  async #renew(): Promise<Credential> {
    const target = await this.#reload().catch(() => this.#target);
    // One cluster's credentials must never go to another.
    if (target.server === this.#target.server) this.#target = target;
    this.#config = undefined; // With it goes client-node's copy of an exec plugin's answer.
    return this.#read();
  }

  async #read(): Promise<Credential> {
    const { user } = this.#target;
    const options: RequestOptions & { headers: Record<string, string> } = { headers: {} };
    try {
      this.#config ??= await toKubeConfig(this.#target);
      await this.#inTime(this.#config.applyToHTTPSOptions(options));
      const token = user.tokenFile && (await readFile(user.tokenFile, 'utf8')).trim();
      if (token) options.headers.Authorization = `Bearer ${token}`;
    } catch (cause) {
      throw new Error(`cannot get credentials for the API server: ${messageOf(cause)}`, { cause });
    }
    const { ca, cert, key, servername, rejectUnauthorized = true, auth } = options;
    const headers: Credential['headers'] = options.headers;
    if (auth) headers.Authorization = `Basic ${Buffer.from(auth).toString('base64')}`;
    if (Array.isArray(user['as-groups']))
      headers['Impersonate-Group'] = user['as-groups'].map(String);
    this.#readAt = this.#clock.now();
    return (this.#current = {
      headers,
      tls: { ca, cert, key, rejectUnauthorized, ...(servername ? { servername } : {}) },
      certificate: String(cert ?? ''),
    });
  }
}

async function toKubeConfig({ cluster, user }: Target): Promise<KubeConfig> {
  const { KubeConfig } = await import('@kubernetes/client-node'); // A second's work: not at import.
  const config = new KubeConfig();
  config.loadFromString(
    JSON.stringify({
      'current-context': 'it',
      contexts: [{ name: 'it', context: { cluster: 'it', user: 'it' } }],
      // The address only picks an agent of client-node's, which is never used.
      clusters: [
        { name: 'it', cluster: { ...cluster, server: 'https://unused', 'proxy-url': '' } },
      ],
      users: [{ name: 'it', user: withExecInfo(user, cluster) }],
    }),
  );
  return config;
}

/** Plugins learn from KUBERNETES_EXEC_INFO which API version to answer in; client-node omits it. */
function withExecInfo(user: Target['user'], cluster: Target['cluster']): Target['user'] {
  const { exec } = user;
  if (!exec) return user;
  const spec = { interactive: false, cluster: exec.provideClusterInfo ? cluster : undefined };
  const value = JSON.stringify({ apiVersion: exec.apiVersion, kind: 'ExecCredential', spec });
  const env: unknown[] = Array.isArray(exec.env) ? exec.env : [];
  return { ...user, exec: { ...exec, env: [...env, { name: 'KUBERNETES_EXEC_INFO', value }] } };
}
