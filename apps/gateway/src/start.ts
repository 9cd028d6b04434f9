import { randomBytes } from 'node:crypto';
import { untilAborted } from '#base';
import { allNamespaces } from 'coppice/cache';
import type { KubeClient } from 'coppice/kube';
import {
  openScopeUpdates,
  type ScopeChange,
  type ScopeContext,
  type ScopeSource,
} from 'coppice/sources';
import { createTelemetry, type Telemetry } from 'coppice/telemetry';
import { operatorScope } from 'coppice/tenancy';
import { issueGatewayCertificate } from './certificate.ts';
import { defaultLimits, type Limits } from './limits.ts';
import { gatewayCounters, gatewayGauges } from './metrics.ts';
import { PagedLists } from './serve/paged-lists.ts';
import { Router } from './serve/router.ts';
import { listen } from './serve/server.ts';
import { digest } from './serve/token.ts';
import { Membership, type MembershipOptions } from './state/membership.ts';
import { Parkings } from './state/parkings.ts';
import { ScopeDetails } from './state/scope-details.ts';
import { ShownObjects } from './state/shown-objects.ts';
import { Views } from './state/views.ts';

export interface GatewayOptions extends MembershipOptions {
  /** Makes every request to the API server. It stays yours to close, after the gateway. */
  client: KubeClient;
  /** An OperatorScope also says which kinds are the operator's own, and which namespaces were deleted. */
  scope: ScopeSource | { operatorScope: string };
  /** Where the OperatorScope is: the client's namespace by default. */
  namespace?: string;
  /** On 127.0.0.1. A free one by default. */
  port?: number;
  /** For a gateway whose clients outlive it. By default it makes a certificate of its own. */
  identity?: Identity;
  /** A private directory in which, under `keep`, what clients were shown outlasts this process, Secrets too. */
  stateDir?: string;
  limits?: Partial<Limits>;
  telemetry?: Partial<Telemetry>;
  /** Cancels the start. */
  signal?: AbortSignal;
}

export interface Identity {
  /** In PEM. */
  readonly cert: string;
  readonly key: string;
  /** Whether an earlier process has served the same clients, which may resume from its versions. */
  readonly isInherited: boolean;
  /** Whether a caller's bearer token is one of the operator's. */
  accepts(token: string): boolean;
}

export interface Gateway extends AsyncDisposable {
  readonly url: string;
  readonly port: number;
  /** What callers must trust, in PEM. */
  readonly ca: string;
  /** A bearer token that proves a caller. It is of no use anywhere else. */
  readonly token: string;
  /** Resolves on disposal. If the scope source throws, the gateway stops, and this rejects. */
  readonly stopped: Promise<void>;
}

/**
 * Serves the Kubernetes API on loopback, and answers lists and watches of the whole cluster from the
 * namespaces of the scope. Resolves once the scope is known and it listens. Rejects if the port is
 * taken, if the scope source fails or gives the whole cluster, and if `signal` aborts first.
 */
export async function startGateway(options: GatewayOptions): Promise<Gateway> {
  const { client, scope, identity, namespace = client.namespace, onLeave = 'keep' } = options;
  const telemetry = createTelemetry(options.telemetry);
  const limits = { ...defaultLimits, ...options.limits };
  const context = { ...telemetry, client, limits, counters: gatewayCounters(telemetry.metrics) };
  await using starting = new AsyncDisposableStack();
  const stop = new AbortController();
  starting.defer(() => stop.abort());

  const isNamed = typeof scope === 'object' && 'operatorScope' in scope;
  const source = isNamed ? operatorScope(scope.operatorScope) : scope;
  const details = starting.use(
    new ScopeDetails(context, isNamed ? { namespace, name: scope.operatorScope } : undefined),
  );
  const shown = starting.use(
    new ShownObjects(context, onLeave === 'keep' ? options.stateDir : undefined),
  );
  const views = starting.use(new Views(context, details, shown, identity?.isInherited ?? false));
  const membership = starting.use(new Membership(context, views, details, options));
  const parkings = starting.use(new Parkings(context, views));
  starting.use(gatewayGauges(telemetry, views, membership, parkings));

  const known = Promise.withResolvers<undefined>();
  const scopeContext = { client, namespace, env: {}, telemetry, signal: stop.signal };
  const following = follow(source, scopeContext, (change) => {
    membership.changeScope(change);
    known.resolve(undefined);
  });
  const { cert, key } = await Promise.race([
    Promise.all([identity ?? issueGatewayCertificate(), known.promise]).then(([pair]) => pair),
    following.then(() => Promise.reject(new Error('the gateway has stopped'))),
    ...(options.signal ? [rejectOnAbort(options.signal)] : []),
  ]);

  const token = randomBytes(32).toString('base64url');
  const expected = digest(token);
  const router = new Router(
    { ...context, views, membership, pagedLists: new PagedLists(limits) },
    (given) => (identity?.accepts(given) ?? false) || digest(given) === expected,
  );
  const { port } = starting.use(await listen({ cert, key, port: options.port ?? 0 }, router));

  const parts = starting.move();
  const stopped = following.finally(() => parts.disposeAsync());
  stopped.catch((err: unknown) => telemetry.log.error({ err }, 'the gateway has failed'));
  return {
    url: `https://127.0.0.1:${port}`,
    port,
    ca: cert,
    token,
    stopped,
    async [Symbol.asyncDispose]() {
      stop.abort();
      await stopped.catch(() => undefined);
    },
  };
}

/** Gives `apply` each change of the scope, until the context's signal aborts. */
async function follow(
  source: ScopeSource,
  context: ScopeContext,
  apply: (change: ScopeChange) => void,
): Promise<void> {
  let isKnown = false;
  for await (const update of openScopeUpdates(source, context)) {
    if (update.scope === allNamespaces)
      throw new TypeError('the scope is the whole cluster, for which no gateway is needed');
    apply(update);
    isKnown = true;
  }
  if (!isKnown) throw new Error('the scope source ended without a value');
  await untilAborted(context.signal);
}

async function rejectOnAbort(signal: AbortSignal): Promise<never> {
  await untilAborted(signal);
  throw signal.reason;
}
