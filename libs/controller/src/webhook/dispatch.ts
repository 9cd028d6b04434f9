import type { IncomingMessage, ServerResponse } from 'node:http';
import { readBytes } from '#base';
import { parseJson, stringifyJson, type KubeClient } from 'coppice/kube';
import type { Telemetry } from 'coppice/telemetry';
import { z } from 'zod';
import { HttpError, type Route } from './route.ts';

export interface DispatchOptions {
  routes: ReadonlyMap<string, Route>;
  timeoutMs: number;
  client: KubeClient;
  tenantOf: (namespace: string) => string;
  telemetry: Telemetry;
}

/** nginx's status for a caller that closed the connection. It appears only in the metrics. */
const callerLeft = 499;

/** Made once, since a stack trace for each call would be a tenth of the cost of answering it. */
const answered = new Error('the call has been answered');

/** An error's own message could hold a credential, or what the handler read of another tenant. */
const handlerFailed = new HttpError(500, "the webhook's handler failed; its log says why");

const namespacedReview = z.object({ request: z.object({ namespace: z.string() }) });

/**
 * Passes each call to the route for its path, enforces the size and time limits, and records
 * metrics.
 */
export class Dispatcher implements Disposable {
  readonly #options: DispatchOptions;
  readonly #inFlight = new Set<{ webhook: string }>();
  readonly #gauge: Disposable;
  readonly #requests;
  readonly #latency;
  readonly #panics;

  constructor(options: DispatchOptions) {
    this.#options = options;
    const { metrics } = options.telemetry;
    this.#requests = metrics.counter({
      name: 'controller_runtime_webhook_requests_total',
      help: 'Webhook calls, by path and HTTP status.',
      labels: ['webhook', 'code'],
    });
    this.#latency = metrics.histogram({
      name: 'controller_runtime_webhook_latency_seconds',
      help: 'Time taken to answer a webhook call.',
      labels: ['webhook'],
      buckets: [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30],
    });
    this.#panics = metrics.counter({
      name: 'controller_runtime_webhook_panics_total',
      help: 'Errors other than denials that admission handlers threw.',
    });
    this.#panics.inc({}, 0);
    this.#gauge = metrics.gauge(
      {
        name: 'controller_runtime_webhook_requests_in_flight',
        help: 'Webhook calls being answered.',
        labels: ['webhook'],
      },
      (set) => {
        for (const webhook of options.routes.keys()) set({ webhook }, 0);
        for (const call of this.#inFlight) set(call, 1);
      },
    );
  }

  /** Never rejects. */
  async handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { routes, timeoutMs, telemetry } = this.#options;
    const [path = ''] = (request.url ?? '').split('?');
    const webhook = routes.has(path) ? path : `${path.slice(0, path.lastIndexOf('/'))}/*`;
    const route = routes.get(webhook);
    if (!route) {
      respondWithError(response, new HttpError(404, 'no webhook has this path'));
      return;
    }

    const call = { webhook };
    const started = telemetry.clock.now();
    const ended = new AbortController();
    const aborted = Promise.withResolvers<never>();
    const abort = (error: HttpError) => {
      aborted.reject(error);
      ended.abort(error);
    };
    const onClose = () => abort(new HttpError(callerLeft, 'the caller stopped waiting'));
    const cancelTimer = telemetry.clock.after(timeoutMs, () =>
      abort(new HttpError(504, `the webhook did not answer within ${timeoutMs} ms`)),
    );
    response.once('close', onClose);
    this.#inFlight.add(call);
    const log = telemetry.log.child(call);
    try {
      const { signal } = ended;
      const answer = readJson(request, route.maxBodyBytes).then((body) =>
        route.answer(body, { client: this.#clientFor(body, signal), log, path, signal }),
      );
      const text = stringifyJson(await Promise.race([aborted.promise, answer]));
      response.writeHead(200, { 'content-type': 'application/json' }).end(text);
    } catch (err) {
      if (err instanceof HttpError) {
        log.warn({ code: err.status, why: err.message }, 'webhook call not answered');
      } else {
        log.error({ err }, 'webhook handler failed');
        this.#panics.inc({});
      }
      respondWithError(response, err instanceof HttpError ? err : handlerFailed);
    } finally {
      cancelTimer();
      response.off('close', onClose);
      ended.abort(answered);
      this.#inFlight.delete(call);
      this.#requests.inc({ webhook, code: String(response.statusCode) });
      this.#latency.observe(call, (telemetry.clock.now() - started) / 1000);
    }
  }

  [Symbol.dispose](): void {
    this.#gauge[Symbol.dispose]();
  }

  /** Its lists count against the review's tenant. Reviews that have no namespace share one limit. */
  #clientFor(review: unknown, signal: AbortSignal): KubeClient {
    const { client, tenantOf } = this.#options;
    const namespace = namespacedReview.safeParse(review).data?.request.namespace;
    return client.with({ signal, tenant: namespace ? tenantOf(namespace) : '' });
  }
}

async function readJson(request: IncomingMessage, limit: number): Promise<unknown> {
  if (request.method !== 'POST') throw new HttpError(405, 'a webhook takes only POST');
  if (!/^application\/json\s*(;|$)/i.test(request.headers['content-type'] ?? '')) {
    throw new HttpError(415, 'the body must be application/json');
  }
  const tooLarge = () => new HttpError(413, `the body is over the limit of ${limit} bytes`);
  if (Number(request.headers['content-length']) > limit) throw tooLarge();
  const { bytes, ended } = await readBytes(request, limit + 1);
  if (!ended) throw tooLarge();
  try {
    return parseJson(bytes.toString());
  } catch {
    throw new HttpError(400, 'the body is not JSON');
  }
}

function respondWithError(response: ServerResponse, { status, message }: HttpError): void {
  // Discard the rest of the body, or a caller that is still sending might never read the response.
  response.req.resume();
  response.writeHead(status, { 'content-type': 'text/plain; charset=utf-8' }).end(message);
}
