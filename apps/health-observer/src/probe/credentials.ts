import { createSecureContext, type SecureContext } from 'node:tls';
import type { Runtime } from 'coppice/controller';
import { keyOf, messageOf, Secret, type KubeClient, type ObjectName } from 'coppice/kube';
import type { Clock } from 'coppice/telemetry';

/** What a probe presents, and whom it trusts. */
export interface Credentials {
  secureContext?: SecureContext;
  authorization?: string;
}

/** How long a Secret is kept before it is read again. */
const keepMs = 60_000;
/** After a failed probe it may have been rotated, so it is kept only this long. */
const keepAfterFailureMs = 2_000;
/** Without a limit, checks that name missing Secrets would have us flood the API server. */
const readsPerTenantPerSecond = 20;

interface Entry {
  readAt: number;
  /** An error here is the Secret's own fault, and not the API server's. */
  content: Promise<Credentials | Error>;
}

/** Reads the Secrets that checks name, one by one: the observer may neither list nor watch them. */
export class CredentialStore {
  readonly #client: KubeClient;
  readonly #clock: Clock;
  readonly #tenantOf: Runtime['tenantOf'];
  /** The oldest first. */
  readonly #entries = new Map<string, Entry>();
  #reads = { since: -Infinity, byTenant: new Map<string, number>() };

  constructor({ client, telemetry, tenantOf }: Runtime) {
    this.#client = client;
    this.#clock = telemetry.clock;
    this.#tenantOf = tenantOf;
  }

  /** Throws if the Secret is missing or malformed. Gives `undefined` if it cannot be read now. */
  async get(name: ObjectName): Promise<Credentials | undefined> {
    const [key, now] = [keyOf(name), this.#clock.now()];
    for (const [old, { readAt }] of this.#entries) {
      if (now - readAt < keepMs) break;
      this.#entries.delete(old);
    }
    if (!this.#entries.has(key) && this.#mayRead(name, now)) {
      this.#entries.set(key, { readAt: now, content: this.#read(name) });
    }
    const content = await this.#entries.get(key)?.content.catch(() => undefined);
    // A fault is not remembered: a check made just after its Secret must not fail.
    if (!content || content instanceof Error) this.#entries.delete(key);
    if (content instanceof Error) throw content;
    return content;
  }

  /** Has the Secret read again, unless it just was. */
  doubt(name: ObjectName): void {
    const { readAt = 0 } = this.#entries.get(keyOf(name)) ?? {};
    if (this.#clock.now() - readAt >= keepAfterFailureMs) this.#entries.delete(keyOf(name));
  }

  #mayRead({ namespace = '' }: ObjectName, now: number): boolean {
    if (now - this.#reads.since >= 1_000) this.#reads = { since: now, byTenant: new Map() };
    const tenant = this.#tenantOf(namespace);
    const reads = (this.#reads.byTenant.get(tenant) ?? 0) + 1;
    this.#reads.byTenant.set(tenant, reads);
    return reads <= readsPerTenantPerSecond;
  }

  async #read(name: ObjectName): Promise<Credentials | Error> {
    const secret = await this.#client.find(Secret, name);
    if (!secret) return new Error(`there is no Secret "${name.name}"`);
    try {
      return credentialsIn(secret);
    } catch (error) {
      return new Error(`the Secret "${name.name}" cannot be used: ${messageOf(error)}`);
    }
  }
}

function credentialsIn({ data = {} }: Secret): Credentials {
  const keys = ['ca.crt', 'tls.crt', 'tls.key', 'token', 'username', 'password'];
  const [ca, cert, key, token, username, password] = keys.map((name) =>
    data[name] ? Buffer.from(data[name], 'base64').toString() : undefined,
  );
  if (!(ca ?? cert ?? token ?? username)) throw new Error(`it has none of ${keys.join(', ')}`);
  if (ca && !ca.includes('-----BEGIN CERTIFICATE-----')) throw new Error('ca.crt is not PEM');
  // A client certificate needs both; a CA's Secret often has the public half alone.
  const identity = cert && key ? { cert, key } : {};
  const basic = username && Buffer.from(`${username}:${password ?? ''}`).toString('base64');
  return {
    secureContext: (ca ?? key) ? createSecureContext({ ca, ...identity }) : undefined,
    authorization: token ? `Bearer ${token.trim()}` : basic && `Basic ${basic}`,
  };
}
