import { Cache } from 'coppice/cache';
import { serveProbes, type Check } from 'coppice/telemetry';
import { memoryQueues, redisQueues } from 'coppice/workqueue';
import { connect } from './connect.ts';
import { EventRecorder } from './events.ts';
import type { OperatorOptions } from './options.ts';
import type { Runtime } from './runtime.ts';
import { ScopeFollower } from './scope-follower.ts';
import { Supervisor, type Plan } from './supervisor.ts';

/** An operator that has been started. Disposing of it stops it gracefully. */
export interface RunningOperator extends Runtime, AsyncDisposable {
  /** The port of /metrics, /healthz and /readyz, unless they are off. */
  readonly metricsPort: number | undefined;
  readonly webhookPort: number | undefined;
  /** What /readyz says: why it is not ready, or nothing if it is. */
  readonly problem: Check;
  /** Resolves once it has stopped. Rejects if the scope source or a task threw, which stops it. */
  readonly stopped: Promise<void>;
}

/** Starts the parts in order. They are stopped in the reverse order. */
export async function startOperator(
  options: OperatorOptions,
  plan: Plan,
  cancel?: AbortSignal,
): Promise<RunningOperator> {
  await using starting = new AsyncDisposableStack();
  const { name, webhooks } = options;
  const { metricsAddress, env, ...surroundings } = await connect(options, starting);
  const { client, namespace, redis, telemetry } = surroundings;

  const supervisor = new Supervisor(options, plan);
  const { problem, signal } = supervisor;
  const probes =
    metricsAddress &&
    starting.use(
      await serveProbes({ address: metricsAddress, metrics: telemetry.metrics, ready: problem }),
    );
  const webhookServer = starting.use(
    await webhooks?.serve({ client, namespace, telemetry, signal: cancel }),
  );
  const scope = new ScopeFollower();
  const runtime: Runtime = {
    ...surroundings,
    name,
    signal,
    events: starting.use(new EventRecorder(client, name, telemetry)),
    cache: starting.use(new Cache({ client, telemetry })),
    queues: starting.use(
      redis
        ? redisQueues(redis, { telemetry })
        : memoryQueues({ lease: { client, namespace, name }, telemetry }),
    ),
    tenantOf: scope.tenantOf,
    onScopeChange: scope.onChange,
  };
  telemetry.log.info({ namespace, queue: redis ? 'redis' : 'memory' }, 'starting');
  supervisor.watch(scope.follow(options.scope, runtime.cache, { ...surroundings, env, signal }));

  const parts = starting.move();
  const stopped = supervisor.run(runtime, scope.known).finally(() => parts.disposeAsync());
  stopped.catch((err: unknown) => telemetry.log.error({ err }, 'the operator has failed'));
  return {
    ...runtime,
    metricsPort: probes?.port,
    webhookPort: webhookServer?.port,
    problem,
    stopped,
    async [Symbol.asyncDispose]() {
      supervisor.stop();
      await stopped.catch(() => undefined); // It has been logged, and `stopped` still tells of it.
    },
  };
}
