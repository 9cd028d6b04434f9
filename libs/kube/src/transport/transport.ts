import { sleep } from '#base';
import type { Counter, Telemetry } from 'coppice/telemetry';
import { apiError, ConnectionError } from '../errors.ts';
import { parseStatus, readText } from './body.ts';
import { Credentials } from './credentials.ts';
import type { Incoming, Slot } from './exchange.ts';
import type { Credential } from './identity.ts';
import { Limit } from './limit.ts';
import { Lines } from './lines.ts';
import { loadTarget, type KubeconfigOptions, type Target } from './kubeconfig.ts';
import { Pool } from './pool.ts';
import { resendDelayMs, retryDelayMs } from './retry.ts';

export interface TransportOptions extends KubeconfigOptions {
  /** A connection that has gone silent is given up within this time: 30 s by default. */
  silenceMs?: number;
  /** The limit on a request other than a watch, with its retries: 60 s by default. */
  requestTimeoutMs?: number;
}

export interface Call {
  /** Completes "cannot …" in errors. */
  action: string;
  method: string;
  path: string;
  query?: Record<string, string | number | boolean | undefined>;
  headers?: Record<string, string>;
  body?: unknown;
  /** Lists and watches keep off the connection that writes and Leases use. */
  bulk?: boolean;
  signals: readonly (AbortSignal | undefined)[];
  /** Called just before each attempt is sent, with no wait in between. It throws to stop it. */
  beforeSend?: () => void;
}

/** Sends requests to one API server, with its credentials, retries and limits. */
export class Transport {
  readonly server: string;
  readonly namespace: string;
  readonly #host: string;
  /** The path under which a gateway serves the API. */
  readonly #prefix: string;
  readonly #credentials: Credentials;
  readonly #prompt: Pool;
  readonly #bulk: Pool;
  readonly #silenceMs: number;
  readonly #timeoutMs: number;
  readonly #userAgent: string;
  readonly #telemetry: Telemetry;
  readonly #requests: Counter<'code' | 'method' | 'host'>;

  constructor(
    target: Target,
    options: TransportOptions & { userAgent: string; telemetry: Telemetry },
  ) {
    const { silenceMs = 30_000, requestTimeoutMs = 60_000, telemetry } = options;
    const proxy = target.cluster['proxy-url'];
    const server = new URL(target.server);
    this.#host = server.host;
    this.#prefix = server.pathname.replace(/\/$/, '');
    const route = {
      server,
      proxy: proxy ? new URL(proxy) : undefined,
      connectTimeoutMs: Math.min(silenceMs, 10_000),
    };
    const reload = () => loadTarget({ ...options, context: target.context });
    this.server = target.server;
    this.namespace = target.namespace;
    this.#credentials = new Credentials(target, reload, telemetry.clock);
    this.#prompt = new Pool(route, silenceMs);
    this.#bulk = new Pool(route, silenceMs);
    this.#silenceMs = silenceMs;
    this.#timeoutMs = requestTimeoutMs;
    this.#userAgent = options.userAgent;
    this.#telemetry = telemetry;
    this.#requests = telemetry.metrics.counter({
      name: 'rest_client_requests_total',
      help: 'Requests to the API server, by status code, method and host.',
      labels: ['code', 'method', 'host'],
    });
  }

  /** Resolves with the answer's JSON, or its text if it is not JSON. */
  async send(call: Call): Promise<unknown> {
    using limit = new Limit(call, this.#timeoutMs, this.#telemetry.clock);
    const { headers, body } = await this.#open(call, limit);
    try {
      const text = await readText(body);
      return headers['content-type']?.includes('json') ? JSON.parse(text) : text;
    } catch (error) {
      throw limit.explain(error);
    }
  }

  /**
   * Resolves when the server accepts the watch. The server is asked to end it after a jittered
   * time, as that is when rights are checked again.
   */
  async watch(call: Call): Promise<Lines> {
    // HTTP/1.1 has no PING, so there the end that fails to come is what shows a dead connection.
    const longestMs = this.#bulk.http1 || this.#prompt.http1 ? this.#silenceMs * 0.7 : 600_000;
    const timeoutSeconds = Math.ceil((longestMs * (1 - Math.random() / 2)) / 1000);
    using onFailure = new DisposableStack();
    const limit = onFailure.use(new Limit(call, this.#timeoutMs, this.#telemetry.clock));
    const { body } = await this.#open({ ...call, query: { ...call.query, timeoutSeconds } }, limit);
    limit.restart(timeoutSeconds * 1000 + this.#silenceMs * 0.3);
    onFailure.move();
    return new Lines(body, limit);
  }

  close(): void {
    this.#prompt.close();
    this.#bulk.close();
  }

  /** Tries until the server accepts the request, or there is no cause to try again. */
  async #open(call: Call, limit: Limit): Promise<Incoming> {
    let renewed = false;
    for (let attempt = 1; ; attempt++) {
      const credential = await limit.race(this.#credentials.get());
      let response: Incoming;
      let refusal: string;
      try {
        response = await this.#attempt(call, credential, limit);
        if (response.status < 300) return response;
        refusal = await readText(response.body).catch(() => '');
      } catch (error) {
        const delayMs = limit.reached ? undefined : resendDelayMs(error, call.method, attempt);
        if (delayMs === undefined) throw error;
        await sleep(this.#telemetry.clock, delayMs, limit.signal);
        continue;
      }
      if (response.status === 401 && !renewed && this.#credentials.refuse(credential)) {
        renewed = true;
        continue;
      }
      const delayMs = retryDelayMs(response.status, response.headers['retry-after'], attempt);
      if (delayMs === undefined || delayMs >= limit.remainingMs) {
        throw apiError(call.action, parseStatus(response.status, refusal));
      }
      await sleep(this.#telemetry.clock, delayMs, limit.signal);
    }
  }

  async #attempt(call: Call, credential: Credential, limit: Limit): Promise<Incoming> {
    const count = (code: string) =>
      this.#requests.inc({ code, method: call.method, host: this.#host });
    const fail = (error: unknown): never => {
      const explained = limit.explain(error);
      if (explained instanceof ConnectionError) count('<error>');
      throw explained;
    };
    const request = this.#encode(call, credential);
    const slot = await this.#reserve(
      call.bulk ? this.#bulk : this.#prompt,
      credential,
      limit,
    ).catch(fail);
    try {
      limit.throwIfReached();
      call.beforeSend?.();
    } catch (error) {
      slot.release();
      throw error;
    }
    try {
      const exchange = slot.send(request);
      limit.govern(exchange.cancel);
      const response = await exchange.response;
      count(String(response.status));
      return response;
    } catch (error) {
      return fail(error);
    }
  }

  async #reserve(pool: Pool, credential: Credential, limit: Limit): Promise<Slot> {
    for (;;) {
      const slot = pool.reserve(credential);
      if (slot) return slot;
      await limit.race(pool.grow(credential));
    }
  }

  #encode({ method, path, query = {}, headers, body }: Call, credential: Credential) {
    let search = '';
    for (const name in query) {
      const value = query[name];
      if (value !== undefined)
        search += `${search ? '&' : '?'}${name}=${encodeURIComponent(value)}`;
    }
    return {
      method,
      path: this.#prefix + path + search,
      headers: {
        accept: 'application/json',
        'user-agent': this.#userAgent,
        ...(body === undefined ? {} : { 'content-type': 'application/json' }),
        ...headers,
        ...credential.headers,
      },
      body: body === undefined ? undefined : JSON.stringify(body),
    };
  }
}
