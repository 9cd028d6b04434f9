import { parseJson, readBytes, sleep, stringifyJson } from '#base';
import type { Counter, Telemetry } from 'coppice/telemetry';
import { apiError, ConnectionError } from '../errors.ts';
import { notJson, parseStatus, readText } from './body.ts';
import { CredentialCache } from './credential-cache.ts';
import type { HttpResponse } from './exchange.ts';
import type { Credential } from './credential-reader.ts';
import { Deadline } from './deadline.ts';
import { WatchLines } from './lines.ts';
import { ListSplitter, type ListPiece } from './list-splitter.ts';
import { loadKubeconfig, type KubeconfigOptions, type ResolvedKubeconfig } from './kubeconfig.ts';
import { ConnectionPool } from './pool.ts';
import { resendDelayMs, retryDelayMs } from './retry.ts';
import { ServerWarnings } from './warnings.ts';

/** Most pages of a list are shorter than this, and are parsed in one call. */
const pieceBytes = 2 * 2 ** 20;

export interface TransportOptions extends KubeconfigOptions {
  /** A connection that has gone silent is given up within this time: 30 s by default. */
  silenceMs?: number;
  /** The time limit on a request other than a watch, with its retries: 60 s by default. */
  requestTimeoutMs?: number;
  /** Is given each distinct warning from the API server, once. By default they are logged. */
  onWarning?: (warning: string) => void;
}

/** One request to the API server, with all its attempts. */
export interface Call {
  /** Completes "cannot …" in errors. */
  action: string;
  method: string;
  path: string;
  query?: Record<string, string | number | boolean | undefined>;
  headers?: Record<string, string | string[]>;
  /** Bytes are sent as they are, and anything else as JSON. */
  body?: unknown;
  /**
   * Set for lists and watches, which use other connections so that they cannot delay writes or
   * Leases.
   */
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
  readonly #credentials: CredentialCache;
  readonly #warnings: ServerWarnings;
  readonly #priority: ConnectionPool;
  readonly #bulk: ConnectionPool;
  /** Only HTTP/1.1 can switch protocols. */
  readonly #upgrades: ConnectionPool;
  readonly #silenceMs: number;
  readonly #timeoutMs: number;
  readonly #userAgent: string;
  readonly #telemetry: Telemetry;
  readonly #requests: Counter<'code' | 'method' | 'host'>;

  constructor(
    config: ResolvedKubeconfig,
    options: TransportOptions & { userAgent: string; telemetry: Telemetry },
  ) {
    const { silenceMs = 30_000, requestTimeoutMs = 60_000, telemetry } = options;
    const server = new URL(config.server);
    this.#host = server.host;
    this.#prefix = server.pathname.replace(/\/$/, '');
    const address = {
      server,
      proxy: config.proxy,
      connectTimeoutMs: Math.min(silenceMs, 10_000),
    };
    const reload = () => loadKubeconfig({ ...options, context: config.context });
    this.server = config.server;
    this.namespace = config.namespace;
    this.#credentials = new CredentialCache(config, reload, telemetry.clock);
    this.#warnings = new ServerWarnings((warning, request) => {
      if (options.onWarning) options.onWarning(warning);
      else telemetry.log.warn({ warning, request }, 'the API server sent a warning');
    });
    this.#priority = new ConnectionPool(address, silenceMs);
    this.#bulk = new ConnectionPool(address, silenceMs);
    this.#upgrades = new ConnectionPool(address, silenceMs);
    this.#upgrades.http1 = true;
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
    using deadline = new Deadline(call, this.#timeoutMs, this.#telemetry.clock);
    const { headers, body } = await this.#open(call, deadline);
    try {
      const text = await readText(body);
      return headers['content-type']?.includes('json') ? parseJson(text) : text;
    } catch (error) {
      throw deadline.explain(error);
    }
  }

  /**
   * Reads one page of a list, and resolves with its last piece. The items of a long page come in
   * earlier pieces too, and no more is read until `visit` has taken them.
   */
  async list(call: Call, visit: (items: unknown[]) => Promise<void>): Promise<ListPiece> {
    using deadline = new Deadline(call, this.#timeoutMs, this.#telemetry.clock);
    const { headers, body } = await this.#open(call, deadline);
    if (!headers['content-type']?.includes('json')) throw deadline.explain(notJson);
    const splitter = new ListSplitter();
    for (;;) {
      let items: unknown[];
      try {
        const { bytes, ended } = await readBytes(body, pieceBytes);
        if (ended) return splitter.end(bytes);
        items = splitter.push(bytes);
      } catch (error) {
        throw deadline.explain(error);
      }
      await visit(items);
    }
  }

  /**
   * Resolves when the server accepts the watch. The server is asked to end it after a jittered
   * time, as that is when rights are checked again.
   */
  async watch(call: Call): Promise<WatchLines> {
    // HTTP/1.1 has no PING, so watches are kept short there: one that does not end on time reveals
    // a dead connection.
    const longestMs = this.#bulk.http1 || this.#priority.http1 ? this.#silenceMs * 0.7 : 600_000;
    const timeoutSeconds = Math.ceil((longestMs * (1 - Math.random() / 2)) / 1000);
    using onFailure = new DisposableStack();
    const deadline = onFailure.use(new Deadline(call, this.#timeoutMs, this.#telemetry.clock));
    const { body } = await this.#open(
      { ...call, query: { ...call.query, timeoutSeconds } },
      deadline,
    );
    deadline.restart(timeoutSeconds * 1000 + this.#silenceMs * 0.3);
    onFailure.move();
    return new WatchLines(body, deadline);
  }

  /**
   * Resolves with the answer, whatever its status. Only the call's signals limit its time, and the
   * request ends when its body is destroyed.
   */
  async forward(call: Call): Promise<HttpResponse> {
    using onFailure = new DisposableStack();
    const deadline = onFailure.use(new Deadline(call, Infinity, this.#telemetry.clock));
    let renewed = false;
    for (let attempt = 1; ; attempt++) {
      const credential = await deadline.race(this.#credentials.get());
      if (impersonates(credential.headers) && impersonates(call.headers ?? {}))
        throw new TypeError(`cannot ${call.action}: this client already acts as another user`);
      try {
        const response = await this.#attempt(call, credential, deadline);
        if (response.status !== 401 || renewed || !this.#credentials.reportRejected(credential)) {
          const ending = onFailure.move();
          response.body.once('close', () => ending.dispose());
          return response;
        }
        response.body.resume();
        renewed = true;
      } catch (error) {
        const delayMs = deadline.expired ? undefined : resendDelayMs(error, call.method, attempt);
        if (delayMs === undefined) throw error;
        await sleep(this.#telemetry.clock, delayMs, deadline.signal);
      }
    }
  }

  close(): void {
    this.#upgrades.close();
    this.#priority.close();
    this.#bulk.close();
  }

  /**
   * Sends the request until the server accepts it. The response, not a backoff, decides whether and
   * when to try again: see `retryDelayMs` and `resendDelayMs`.
   */
  async #open(call: Call, deadline: Deadline): Promise<HttpResponse> {
    let renewed = false;
    for (let attempt = 1; ; attempt++) {
      const reading = this.#credentials.get();
      const credential = await (this.#credentials.mayPrompt
        ? deadline.pauseFor(reading)
        : deadline.race(reading));
      let response: HttpResponse;
      let errorBody: string;
      try {
        response = await this.#attempt(call, credential, deadline);
        if (response.headers.warning) this.#warnings.add(response.headers.warning, call.action);
        if (response.status < 300) return response;
        errorBody = await readText(response.body).catch(() => '');
      } catch (error) {
        const delayMs = deadline.expired ? undefined : resendDelayMs(error, call.method, attempt);
        if (delayMs === undefined) throw error;
        await sleep(this.#telemetry.clock, delayMs, deadline.signal);
        continue;
      }
      if (response.status === 401 && !renewed && this.#credentials.reportRejected(credential)) {
        renewed = true;
        continue;
      }
      const delayMs = retryDelayMs(response.status, response.headers['retry-after'], attempt);
      if (delayMs === undefined || delayMs >= deadline.remainingMs) {
        throw apiError(call.action, parseStatus(response.status, errorBody));
      }
      await sleep(this.#telemetry.clock, delayMs, deadline.signal);
    }
  }

  async #attempt(call: Call, credential: Credential, deadline: Deadline): Promise<HttpResponse> {
    const count = (code: string) =>
      this.#requests.inc({ code, method: call.method, host: this.#host });
    const fail = (error: unknown): never => {
      const explained = deadline.explain(error);
      if (explained instanceof ConnectionError) count('<error>');
      throw explained;
    };
    const request = this.#encode(call, credential);
    const pool = call.headers?.upgrade ? this.#upgrades : call.bulk ? this.#bulk : this.#priority;
    const slot = await pool.reserve(credential, deadline).catch(fail);
    try {
      deadline.throwIfExpired();
      call.beforeSend?.();
    } catch (error) {
      slot.release();
      throw error;
    }
    try {
      const exchange = slot.send(request);
      deadline.onExpiry(exchange.cancel);
      const response = await exchange.response;
      count(String(response.status));
      return response;
    } catch (error) {
      return fail(error);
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
      // Joined, it is one string. Added up, it would keep all its pieces for as long as a watch lasts.
      path: [this.#prefix, path, search].join(''),
      headers: {
        accept: 'application/json',
        'user-agent': this.#userAgent,
        ...(body === undefined ? {} : { 'content-type': 'application/json' }),
        ...headers,
        ...credential.headers,
      },
      body: body === undefined || body instanceof Uint8Array ? body : stringifyJson(body),
    };
  }
}

function impersonates(headers: object): boolean {
  return Object.keys(headers).some((name) => name.startsWith('impersonate-'));
}
