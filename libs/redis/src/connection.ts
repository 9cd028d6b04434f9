import { primariesOf, sleep } from '#base';
import { createTelemetry, type Telemetry } from 'coppice/telemetry';
import { createClient, type RedisClient } from './client.ts';
import { evictionPolicyOf } from './eviction.ts';
import { keyLayout, type KeyLayout } from './keys.ts';
import { parseRedisUrl, type RedisTarget } from './url.ts';
import { namespaceOfUser } from './users.ts';

/**
 * The clients of one Redis. They reconnect, and subscribe again, by themselves. A command sent
 * during an outage is rejected within seconds, and may or may not have run. Only a cluster's client
 * ever sends one twice, when it loses a node.
 */
export interface RedisConnection extends AsyncDisposable {
  /** The shared client. Never block it or subscribe on it. */
  readonly client: RedisClient;
  readonly keys: KeyLayout;
  /** The operator namespace of the URL's user, if its name is `INSTALLATION-ns-NAMESPACE`. */
  readonly namespace: string | undefined;
  /**
   * Opens another client, for subscriptions or for commands that block for at most 5 s. It is
   * closed with the connection, or earlier by its `disconnect()`. Throws once that is closed.
   */
  duplicate(): RedisClient;
  /** Says why Redis cannot be used just now, if it cannot. The text holds no password. */
  problem(): string | undefined;
}

export interface ConnectRedisOptions {
  /** The namespace whose queues the caller will use. Another namespace's user is then refused. */
  namespace?: string;
  telemetry?: Partial<Telemetry>;
}

/**
 * Returns at once and connects in the background. Throws if the URL is malformed, or if its user
 * belongs to another namespace than `options.namespace`.
 *
 * - `redis://[USER:PASSWORD@]HOST[:PORT][/DB]`
 * - `redis+sentinel://[USER:PASSWORD@]HOST,HOST/PRIMARY[/DB]`, with the parameters
 *   `sentinelUsername` and `sentinelPassword` if the sentinels want them
 * - `redis+cluster://[USER:PASSWORD@]HOST,HOST`
 *
 * `rediss` in place of `redis` turns on TLS, and allows `servername` and the file paths `ca`,
 * `cert` and `key`. The parameter `installation` (`coppice` by default) prefixes every key.
 */
export function connectRedis(url: string, options: ConnectRedisOptions = {}): RedisConnection {
  const target = parseRedisUrl(url);
  const [actual, expected] = [namespaceOfUser(target), options.namespace];
  if (actual !== undefined && expected !== undefined && actual !== expected) {
    throw new Error(
      `the Redis user belongs to the namespace ${JSON.stringify(actual)}, but this process runs in ` +
        `${JSON.stringify(expected)}; set POD_NAMESPACE to the first, or use the URL in the ` +
        'Secret coppice-operator-redis of the second',
    );
  }
  return new Connection(target, createTelemetry(options.telemetry));
}

const wrongPasswordHint =
  'If the Secret that holds the URL has changed, restart this process. ' +
  "An operator's namespace must be in the chart's scope.operatorNamespaces.";

const pingEveryMs = 2_000;
const pingsPerEvictionCheck = 30;

class Connection implements RedisConnection {
  readonly client: RedisClient;
  readonly keys: KeyLayout;
  readonly namespace: string | undefined;
  readonly #target: RedisTarget;
  readonly #address: string;
  readonly #telemetry: Telemetry;
  readonly #clients = new Set<RedisClient>();
  readonly #closed = new AbortController();
  readonly #gauges = new DisposableStack();
  #lastError: string | undefined;
  #evictionPolicy: string | undefined;

  constructor(target: RedisTarget, telemetry: Telemetry) {
    this.keys = keyLayout(target.installation);
    this.namespace = namespaceOfUser(target);
    this.#target = target;
    this.#address = target.nodes.map(({ host, port }) => `${host}:${port}`).join(',');
    this.#telemetry = { ...telemetry, log: telemetry.log.child({ redis: this.#address }) };
    this.client = this.#open(4_000);
    this.client.on('error', (error: Error) => this.#recordError(error));
    this.client.on('ready', () => {
      this.#lastError = undefined;
      this.#telemetry.log.info('connected to Redis');
      this.#checkEviction().catch(() => undefined);
    });
    this.#exportGauges();
    void this.#pingUntilClosed();
  }

  duplicate(): RedisClient {
    this.#closed.signal.throwIfAborted();
    return this.#open(8_000);
  }

  problem(): string | undefined {
    if (this.client.status === 'ready') return undefined;
    return `cannot reach Redis at ${this.#address}: ${this.#lastError ?? 'not connected'}`;
  }

  [Symbol.asyncDispose](): Promise<void> {
    this.#closed.abort(new Error('the Redis connection is closed'));
    this.#gauges.dispose();
    for (const client of this.#clients) client.disconnect();
    return Promise.resolve();
  }

  #open(socketTimeoutMs: number): RedisClient {
    const client = createClient(this.#target, socketTimeoutMs);
    this.#clients.add(client);
    client.on('end', () => this.#clients.delete(client));
    client.on('error', () => undefined); // The shared client reports the same error.
    return client;
  }

  /** Logs only the message: the error itself can carry the arguments of `AUTH`. */
  #recordError(error: Error & { code?: string; lastNodeError?: Error }): void {
    const message = (error.lastNodeError ?? error).message || error.code;
    const cause = message?.includes('WRONGPASS') ? `${message} ${wrongPasswordHint}` : message;
    if (cause !== this.#lastError) this.#telemetry.log.warn({ cause }, 'cannot reach Redis');
    this.#lastError = cause;
  }

  /** socketTimeout fires only while a command is pending, so ping idle sockets to detect dead ones. */
  async #pingUntilClosed(): Promise<void> {
    const { signal } = this.#closed;
    for (let round = 1; !signal.aborted; round++) {
      if (round % pingsPerEvictionCheck === 0) this.#checkEviction().catch(() => undefined);
      for (const client of this.#clients) {
        if (client.status === 'ready') client.ping().catch(() => undefined);
      }
      await sleep(this.#telemetry.clock, pingEveryMs, signal);
    }
  }

  async #checkEviction(): Promise<void> {
    const nodes = primariesOf(this.client);
    const reports = await Promise.all(nodes.map((node) => node.info('memory')));
    const before = this.#evictionPolicy;
    const policy = (this.#evictionPolicy = evictionPolicyOf(reports));
    if (policy === before || policy === 'noeviction') return;
    const { log } = this.#telemetry;
    const advice = 'set maxmemory-policy to noeviction';
    if (policy === 'unknown') log.warn(`Redis does not report its eviction policy; ${advice}`);
    else log.error({ policy }, `Redis may evict queued keys when it is full; ${advice}`);
  }

  #exportGauges(): void {
    const gauge = (name: string, help: string, read: () => boolean | undefined) =>
      this.#gauges.use(
        this.#telemetry.metrics.gauge({ name, help }, (set) => {
          const value = read();
          if (value !== undefined) set({}, Number(value));
        }),
      );
    gauge('coppice_redis_up', '1 while this process can reach Redis.', () => !this.problem());
    gauge(
      'coppice_redis_eviction_unsafe',
      "1 if Redis's maxmemory-policy is not noeviction. Absent if Redis does not report it.",
      () => {
        const policy = this.#evictionPolicy ?? 'unknown';
        return policy === 'unknown' ? undefined : policy !== 'noeviction';
      },
    );
  }
}
