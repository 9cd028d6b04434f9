import { createSecureContext, type SecureContext } from 'node:tls';
import type { Clock } from '#base';
import type { Runtime } from 'coppice/controller';
import { keyOf, messageOf, Secret, type KubeClient, type ObjectName } from 'coppice/kube';
import { Budget } from '../budget.ts';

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
/** Parsing certificates blocks the event loop, so each this many bytes count as one more read. */
const bytesPerRead = 8 * 1024;
const maxKeyBytes = 64 * 1024;

interface Entry {
  readAt: number;
  /** An error here is the Secret's own fault. `undefined` is the API server's. */
  reading: Promise<Credentials | Error | undefined>;
  credentials?: Credentials;
}

/** Reads the Secrets that checks name, one by one: the observer may neither list nor watch them. */
export class CredentialStore {
  readonly #client: KubeClient;
  readonly #clock: Clock;
  readonly #tenantOf: Runtime['tenantOf'];
  readonly #reads: Budget;
  /** The oldest first. */
  readonly #entries = new Map<string, Entry>();

  constructor({ client, telemetry, tenantOf }: Runtime) {
    this.#client = client;
    this.#clock = telemetry.clock;
    this.#tenantOf = tenantOf;
    this.#reads = new Budget(readsPerTenantPerSecond, telemetry.clock);
  }

  /**
   * Throws if the Secret is missing or malformed. Gives `undefined` if it cannot be read within
   * `waitMs`; the read goes on, for the next call.
   */
  async get(name: ObjectName, waitMs: number): Promise<Credentials | undefined> {
    const now = this.#clock.now();
    for (const [old, { readAt }] of this.#entries) {
      if (now - readAt < keepMs) break;
      this.#entries.delete(old);
    }
    const entry = this.#entries.get(keyOf(name)) ?? this.#start(name);
    if (!entry || entry.credentials) return entry?.credentials;
    const late = Promise.withResolvers<undefined>();
    const cancel = this.#clock.after(waitMs, () => late.resolve(undefined));
    const content = await Promise.race([entry.reading, late.promise]).finally(cancel);
    if (content instanceof Error) throw content;
    return content;
  }

  /** Has the Secret read again, unless it just was. */
  doubt(name: ObjectName): void {
    const entry = this.#entries.get(keyOf(name));
    if (!entry?.credentials || this.#clock.now() - entry.readAt < keepAfterFailureMs) return;
    this.#entries.delete(keyOf(name));
  }

  #start(name: ObjectName): Entry | undefined {
    const tenant = this.#tenantOf(name.namespace ?? '');
    if (!this.#reads.take(tenant)) return undefined;
    const reading = this.#read(name, tenant).catch(() => undefined);
    const entry: Entry = { readAt: this.#clock.now(), reading };
    this.#entries.set(keyOf(name), entry);
    void reading.then((content) => {
      // A fault is not remembered: a check made just after its Secret must not fail.
      if (!content || content instanceof Error) this.#entries.delete(keyOf(name));
      else entry.credentials = content;
    });
    return entry;
  }

  async #read(name: ObjectName, tenant: string): Promise<Credentials | Error> {
    const secret = await this.#client.find(Secret, name);
    if (!secret) return new Error(`there is no Secret "${name.name}"`);
    const bytes = Object.values(secret.data ?? {}).reduce((sum, { length }) => sum + length, 0);
    this.#reads.spend(tenant, Math.floor(bytes / bytesPerRead));
    try {
      return credentialsIn(secret);
    } catch (error) {
      return new Error(`the Secret "${name.name}" cannot be used: ${messageOf(error)}`);
    }
  }
}

function credentialsIn({ data = {} }: Secret): Credentials {
  const keys = ['ca.crt', 'tls.crt', 'tls.key', 'token', 'username', 'password'];
  const large = keys.find((name) => Buffer.byteLength(data[name] ?? '', 'base64') > maxKeyBytes);
  if (large) throw new Error(`${large} is over ${maxKeyBytes / 1024} KiB`);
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
