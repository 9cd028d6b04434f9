import { createSecureContext, type SecureContext } from 'node:tls';
import { keyOf, messageOf, Secret, type KubeClient, type ObjectName } from 'coppice/kube';
import type { Clock } from 'coppice/telemetry';

/** What a probe presents, and whom it trusts. */
export interface Credentials {
  secureContext?: SecureContext;
  authorization?: string;
}

/** A Secret that has not been used for this long is dropped, and one in use is read again. */
const keepMs = 60_000;
/** After a failed probe the Secret may have been rotated, so it is read again this much sooner. */
const keepAfterFailureMs = 2_000;

interface Entry {
  readAt: number;
  /** An error here is the Secret's own fault, and not the API server's. */
  content: Promise<Credentials | Error>;
}

/** Reads the Secrets that checks name, one by one: the observer may neither list nor watch them. */
export class CredentialStore {
  readonly #client: KubeClient;
  readonly #clock: Clock;
  /** The oldest first. */
  readonly #entries = new Map<string, Entry>();

  constructor(client: KubeClient, clock: Clock) {
    this.#client = client;
    this.#clock = clock;
  }

  /** Throws if the Secret is missing or malformed. Gives `undefined` if it cannot be read now. */
  async get(name: ObjectName): Promise<Credentials | undefined> {
    const now = this.#clock.now();
    for (const [key, { readAt }] of this.#entries) {
      if (now - readAt < keepMs) break;
      this.#entries.delete(key);
    }
    const entry = this.#entries.get(keyOf(name)) ?? { readAt: now, content: this.#read(name) };
    this.#entries.set(keyOf(name), entry);
    const content = await entry.content.catch(() => this.doubt(name));
    if (content instanceof Error) throw content;
    return content;
  }

  /** Has the Secret read again, unless it just was. */
  doubt(name: ObjectName): undefined {
    const { readAt = 0 } = this.#entries.get(keyOf(name)) ?? {};
    if (this.#clock.now() - readAt >= keepAfterFailureMs) this.#entries.delete(keyOf(name));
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
