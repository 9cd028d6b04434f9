import { createSecureContext, type SecureContext } from 'node:tls';
import { Waiters, type Clock } from '#base';
import type { Runtime } from 'coppice/controller';
import { keyOf, messageOf, Secret, type KubeClient, type ObjectName } from 'coppice/kube';
import { LRUCache } from 'lru-cache';
import { TenantRateLimiter } from '../state/rate-limiter.ts';

/** The client certificate and authorities for a probe's TLS, and its Authorization header. */
export interface ProbeCredentials {
  secureContext?: SecureContext;
  authorization?: string;
}

/** How long a Secret is cached. */
const ttlMs = 60_000;
/** A failed probe may mean that the Secret was rotated, so it is then cached only this long. */
const minTtlMs = 2_000;
/** Without a limit, checks that name missing Secrets would have us flood the API server. */
const readsPerTenantPerSecond = 20;
/** Parsing certificates blocks the event loop, so each this many bytes count as one more read. */
const bytesPerRead = 8 * 1024;
const maxKeyBytes = 64 * 1024;

/** One read of a Secret, which the probes that need it share. */
interface SecretRead {
  readonly startedAt: number;
  isDone: boolean;
  /** An `Error` if the Secret is missing or invalid, and `undefined` if the API server failed. */
  result?: ProbeCredentials | Error;
}

/** Gets and caches the Secrets that checks name: the observer may neither list nor watch them. */
export class SecretCache {
  readonly #client: KubeClient;
  readonly #clock: Clock;
  readonly #tenantOf: Runtime['tenantOf'];
  readonly #readLimit: TenantRateLimiter;
  readonly #waiters: Waiters;
  /** The rate limit and the TTL bound its size. A shared maximum would let one tenant evict all. */
  readonly #reads: LRUCache<string, SecretRead>;

  constructor({ client, telemetry: { clock }, tenantOf }: Runtime) {
    this.#client = client;
    this.#clock = clock;
    this.#tenantOf = tenantOf;
    this.#readLimit = new TenantRateLimiter(readsPerTenantPerSecond, clock);
    this.#waiters = new Waiters(clock);
    this.#reads = new LRUCache({ ttl: ttlMs, ttlAutopurge: true, ttlResolution: 0, perf: clock });
  }

  /**
   * Throws if the Secret is missing or invalid. Gives `undefined` if the API server fails, if the
   * tenant is over its rate, or after `waitMs`; a slow read goes on, for the next call.
   */
  async get(name: ObjectName, waitMs: number): Promise<ProbeCredentials | undefined> {
    const read = this.#reads.get(keyOf(name)) ?? this.#startRead(name);
    if (!read) return undefined;
    await this.#waiters.until(() => read.isDone, { timeoutMs: waitMs });
    if (read.result instanceof Error) throw read.result;
    return read.result;
  }

  /** Makes the next `get` read the Secret again, unless it has only just been read. */
  invalidate(name: ObjectName): void {
    const read = this.#reads.get(keyOf(name));
    if (read?.isDone && this.#clock.now() - read.startedAt >= minTtlMs) {
      this.#reads.delete(keyOf(name));
    }
  }

  #startRead(name: ObjectName): SecretRead | undefined {
    const tenant = this.#tenantOf(name.namespace ?? '');
    if (!this.#readLimit.tryConsume(tenant)) return undefined;
    const read: SecretRead = { startedAt: this.#clock.now(), isDone: false };
    this.#reads.set(keyOf(name), read);
    const finish = (result?: ProbeCredentials | Error) => {
      // Failures are not cached, so that a Secret is used as soon as it is created or fixed.
      if (!result || result instanceof Error) this.#reads.delete(keyOf(name));
      read.result = result;
      read.isDone = true;
      this.#waiters.recheck();
    };
    this.#read(name, tenant).then(finish, () => finish());
    return read;
  }

  async #read(name: ObjectName, tenant: string): Promise<ProbeCredentials | Error> {
    const secret = await this.#client.find(Secret, name);
    if (!secret) return new Error(`there is no Secret "${name.name}"`);
    const bytes = Object.values(secret.data ?? {}).reduce((sum, { length }) => sum + length, 0);
    this.#readLimit.consume(tenant, Math.floor(bytes / bytesPerRead));
    try {
      return credentialsIn(secret);
    } catch (error) {
      return new Error(`the Secret "${name.name}" cannot be used: ${messageOf(error)}`);
    }
  }
}

function credentialsIn({ data = {} }: Secret): ProbeCredentials {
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
  // With this flag, an intermediate CA is trusted without its root.
  const trust = ca ? { ca, allowPartialTrustChain: true } : {};
  const basic = username && Buffer.from(`${username}:${password ?? ''}`).toString('base64');
  return {
    secureContext: (ca ?? key) ? createSecureContext({ ...trust, ...identity }) : undefined,
    authorization: token ? `Bearer ${token.trim()}` : basic && `Basic ${basic}`,
  };
}
