import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { ignoring, kubeconfigText, requestToken } from '#base';
import { AlreadyExistsError, KubeClient, Namespace, ServiceAccount } from 'coppice/kube';
import { findProgram } from '../programs/index.js';
import { run } from '../run.ts';
import { readAuditLog, type AuditEvent } from './audit.ts';

/** All that another process needs to use a control plane. */
export interface ControlPlaneEndpoint {
  url: string;
  ca: string;
  /** The admin's. */
  token: string;
  dir: string;
  auditLog?: string;
}

export interface KubeconfigForOptions {
  /** The admin's by default. */
  token?: string;
  /** The API server's URL by default. Give a fault proxy's, as `https://127.0.0.1:PORT`. */
  server?: string;
  namespace?: string;
}

/** A service account, and how to act as it. */
export interface Account {
  /** As RBAC and the audit log spell it: `system:serviceaccount:NAMESPACE:NAME`. */
  username: string;
  token: string;
  /** The path of a kubeconfig that has the token, and the account's namespace as its default. */
  kubeconfig: string;
}

/** An admin's access to a running control plane. */
export interface ControlPlaneAccess {
  readonly url: string;
  readonly port: number;
  /** The certificate authority, in PEM. */
  readonly ca: string;
  /** The admin's bearer token. */
  readonly token: string;
  /** The path of the admin's kubeconfig. */
  readonly kubeconfig: string;
  readonly client: KubeClient;
  /** Creates a namespace whose name starts with `prefix`, and gives that name. */
  createNamespace(prefix?: string): Promise<string>;
  /** Creates the service account if it is missing, and issues a token for it. It grants nothing. */
  serviceAccount(namespace: string, name: string): Promise<Account>;
  /** Writes a kubeconfig and gives its path. */
  kubeconfigFor(options?: KubeconfigForOptions): string;
  /** Runs kubectl as the admin. Resolves with its output, or rejects with its error message. */
  kubectl(args: readonly string[], options?: { input?: string }): Promise<string>;
  /**
   * The requests so far, of one user or of all but Kubernetes' own components. Rejects if the
   * control plane was started with `audit: false`.
   */
  auditEvents(filter?: { user?: string }): Promise<AuditEvent[]>;
}

export function writeKubeconfig(
  endpoint: ControlPlaneEndpoint,
  options: KubeconfigForOptions = {},
): string {
  const { token = endpoint.token, server = endpoint.url, namespace } = options;
  const file = path.join(endpoint.dir, `kubeconfig-${randomUUID()}`);
  const text = kubeconfigText({ url: server, ca: endpoint.ca, token }, { namespace });
  writeFileSync(file, text, { mode: 0o600 });
  return file;
}

export async function connectAsAdmin(endpoint: ControlPlaneEndpoint): Promise<ControlPlaneAccess> {
  const { url, ca, token, dir, auditLog } = endpoint;
  const kubeconfig = writeKubeconfig(endpoint);
  const client = await KubeClient.connect({ kubeconfig, env: {}, fieldManager: 'coppice-testing' });
  return {
    url,
    port: Number(new URL(url).port),
    ca,
    token,
    kubeconfig,
    client,
    async createNamespace(prefix = 'test') {
      const name = `${prefix.replace(/-$/, '')}-${randomUUID().slice(0, 8)}`;
      const { apiVersion, kind } = Namespace;
      await client.create({ apiVersion, kind, metadata: { name } });
      return name;
    },
    async serviceAccount(namespace, name) {
      const issued = await issueToken(client, namespace, name);
      return {
        username: `system:serviceaccount:${namespace}:${name}`,
        token: issued,
        kubeconfig: writeKubeconfig(endpoint, { token: issued, namespace }),
      };
    },
    kubeconfigFor: (options) => writeKubeconfig(endpoint, options),
    async kubectl(args, { input } = {}) {
      const env = { KUBECONFIG: kubeconfig, HOME: dir };
      return run(await findProgram('kubectl'), args, { input, env });
    },
    async auditEvents({ user } = {}) {
      if (!auditLog) throw new Error('this control plane was started with "audit: false"');
      return readAuditLog(auditLog, user);
    },
  };
}

async function issueToken(client: KubeClient, namespace: string, name: string): Promise<string> {
  const { apiVersion, kind } = ServiceAccount;
  await client
    .create({ apiVersion, kind, metadata: { namespace, name } })
    .catch(ignoring(AlreadyExistsError));
  return requestToken(client, { namespace, name });
}
