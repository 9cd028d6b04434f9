import { allNamespaces, Cache, undivided, type Shard } from 'coppice/cache';
import { EventRecorder } from 'coppice/kube';
import { serveProbes, type Check } from 'coppice/telemetry';
import { redisQueues } from 'coppice/workqueue';
import { recordParkings } from '../object/parking-events.ts';
import { Handover } from '../sharding/handover.ts';
import { LocalShard } from '../sharding/local-shard.ts';
import { traceRequest } from '../why/tracing.ts';
import { connect } from './connect.ts';
import { Leadership } from './leadership.ts';
import type { OperatorOptions } from './options.ts';
import type { Registry } from './registry.ts';
import type { Runtime } from './runtime.ts';
import { ScopeFollower } from './scope-follower.ts';
import { Supervisor } from './supervisor.ts';

/** An operator that has been started. Disposing of it stops it gracefully. */
export interface RunningOperator extends Runtime, AsyncDisposable {
  /** The port of /metrics, /healthz and /readyz, unless they are off. */
  readonly metricsPort: number | undefined;
  readonly webhookPort: number | undefined;
  /** What /readyz says: why it is not ready, or nothing if it is. */
  readonly problem: Check;
  /** Resolves once it has stopped. Rejects if the scope source, a set-up or a task threw, which stops it. */
  readonly stopped: Promise<void>;
}

/** Starts the parts in order. They are stopped in the reverse order. */
export async function startOperator(
  options: OperatorOptions,
  registry: Registry,
  cancel?: AbortSignal,
): Promise<RunningOperator> {
  await using starting = new AsyncDisposableStack();
  const { name, webhooks, sharding } = options;
  const { metricsAddress, env, ...connections } = await connect(options, starting);
  const { client, namespace, redis, telemetry } = connections;

  const supervisor = new Supervisor(options, registry);
  const { problem, signal } = supervisor;
  const probes =
    metricsAddress &&
    starting.use(
      await serveProbes({ address: metricsAddress, metrics: telemetry.metrics, ready: problem }),
    );
  const shard = new LocalShard(sharding, redis !== undefined, telemetry.log);
  const tenantOf = (it: string) => shard.tenants.tenantOf(it);
  const webhookServer = starting.use(
    await webhooks?.serve({ client, namespace, telemetry, env, tenantOf, signal: cancel }),
  );
  const { durationMs } = options.lease ?? {};
  const leadership = starting.use(
    new Leadership({ client, namespace, name, durationMs, telemetry }),
  );
  const scope = new ScopeFollower(telemetry.log);
  // The cache asks the server on a run's behalf when it lags.
  const traced = client.with({ onRequest: traceRequest });
  const events = starting.use(new EventRecorder(client, name, telemetry));
  const openCache = (part: Shard) => {
    const opened = new Cache({
      tenantOf,
      ...options.cache,
      client: traced,
      telemetry,
      shard: part,
    });
    recordParkings(opened, events);
    return starting.use(opened);
  };
  const scopeCache = openCache(undivided((tenant) => shard.namespacesOf(tenant)));
  const cache = sharding && options.scope !== allNamespaces ? openCache(shard) : scopeCache;
  if (cache !== scopeCache) shard.drive(cache);
  scope.onChange((update) => shard.follow(update));
  const runtime: Runtime = {
    ...connections,
    name,
    signal,
    events,
    cache,
    scopeCache,
    shard,
    queues: redis
      ? starting.use(redisQueues(redis, { namespace, client, telemetry }))
      : leadership.queues,
    tenantOf,
    onScopeChange: scope.onChange,
  };
  const handover = sharding && redis && new Handover(runtime, shard);
  const sharded = handover !== undefined;
  telemetry.log.info({ namespace, queue: redis ? 'redis' : 'memory', sharded }, 'starting');
  for (const { queue, sources = [] } of registry.controllers) {
    const queues = queue === 'leader' ? leadership.queues : runtime.queues;
    const standbyReason = () => leadership.standbyReason(queues);
    for (const source of sources) {
      // A channel must know from the first send whether this replica is the leader. Without one, the
      // campaign waits until there is a controller to run.
      if (source.prepare && queues === leadership.queues) await leadership.campaign();
      source.prepare?.({ standbyReason });
    }
  }
  supervisor.supervise(scope.follow(options.scope, scopeCache, { ...connections, env, signal }));

  const parts = starting.move();
  const stopped = supervisor
    .run(runtime, { leadership, scopeKnown: scope.known, handover })
    .finally(() => parts.disposeAsync());
  stopped.catch((err: unknown) => telemetry.log.error({ err }, 'the operator has failed'));
  return {
    ...runtime,
    metricsPort: probes?.port,
    webhookPort: webhookServer?.port,
    problem,
    stopped,
    async [Symbol.asyncDispose]() {
      await supervisor.stop();
      await stopped.catch(() => undefined); // It has been logged, and `stopped` still tells of it.
    },
  };
}
