import { sleep } from '#base';
import { Cache, allNamespaces } from 'coppice/cache';
import { followSettings, Operator, type Runtime } from 'coppice/controller';
import type { Check } from 'coppice/telemetry';
import { followTree } from 'coppice/tenancy';
import type { Handler, Worker, Workqueue } from 'coppice/workqueue';
import { reconcileNamespace } from './reconcile/namespace.ts';
import { patience } from './reconcile/status-reporter.ts';
import { exportMetrics } from './state/metrics.ts';
import { registerRedisSecrets } from './reconcile/redis-secrets.ts';
import { parseSettings, settingsName } from './settings.ts';
import { StatusWriter } from './reconcile/status-writer.ts';
import type { Parts } from './reconcile/run.ts';
import { controllerName } from './plan/bindings.ts';
import { reconcileScope } from './reconcile/scope.ts';
import { SettingsFollower } from './state/settings-follower.ts';
import { connectTriggers } from './state/sources.ts';
import { ClusterState } from './state/cluster-state.ts';

/** A namespace's run mostly waits for its status write, so this is also the largest batch. */
const namespaceConcurrency = 64;
/** Most failures end by the admin's hand, and the admin should not then wait for minutes. */
const backoff = { baseMs: 20, maxMs: 15_000 };

/** The scope controller. Any number of replicas may run. */
export function scopeController(): Operator {
  let problem: Check = () => 'starting';
  const operator = new Operator({ name: controllerName, scope: allNamespaces });
  return operator
    .setup(async (runtime) => {
      const settings = followSettings(runtime, { configMap: settingsName, parse: parseSettings });
      operator.readyWhen(settings.problem);
      await settings.loaded();
      registerRedisSecrets(operator, runtime, settings);
    })
    .readyWhen(() => problem())
    .task((runtime) => run(runtime, (check) => (problem = check)));
}

async function run(runtime: Runtime, readyWhen: (check: Check) => void): Promise<void> {
  const { client, namespace, redis, telemetry, signal } = runtime;
  if (!redis) throw new Error('the scope controller reads the tree from Redis; set REDIS_URL');
  await using stack = new AsyncDisposableStack();
  // Every informer names its own namespaces, so nothing is ever read across the cluster.
  const cache = stack.use(new Cache({ client, namespaces: allNamespaces, telemetry }));
  const feed = followTree(redis, { signal, telemetry });
  const settings = new SettingsFollower(cache, namespace, telemetry.log);
  readyWhen(() => settings.problem);
  await settings.known(signal);

  readyWhen(() => 'the OperatorScopes are being listed');
  const queue = (name: string) => runtime.queues.queue(`${runtime.name}.${name}`, { backoff });
  const queues = { namespaces: queue('namespaces'), scopes: queue('scopes') };
  const homes = stack.use(runtime.queues.sharedMap(`${runtime.name}.homes`));
  const view = new ClusterState(cache, { settings, feed, own: namespace, homes });
  const status = new StatusWriter({
    client,
    view,
    telemetry,
    retry: (key) => queues.scopes.add(key),
  });
  const parts: Parts = { client, view, status, telemetry };
  stack.use(connectTriggers(view, queues));
  stack.use(exportMetrics(view, telemetry.metrics));
  await view.scopes.settled(signal);

  const work = (on: Workqueue, concurrency: number, handler: Handler): Worker =>
    stack.use(on.work(logged(handler, runtime), { concurrency }));
  const workers = [
    work(queues.namespaces, namespaceConcurrency, (turn) => reconcileNamespace(parts, turn)),
    work(queues.scopes, 8, (turn) => reconcileScope(parts, turn)),
  ];
  readyWhen(() => workers.map((worker) => worker.problem()).find(Boolean));
  await sleep(telemetry.clock, Infinity, signal);
}

function logged(handler: Handler, { telemetry }: Runtime): Handler {
  return async (turn) => {
    try {
      return await handler(turn);
    } catch (err) {
      // Lost races, and rights that are still on their way, pass within the first few retries.
      const level = turn.failures < patience ? 'debug' : 'error';
      telemetry.log[level]({ err, key: turn.key, failures: turn.failures + 1 }, 'will try again');
      throw err;
    }
  };
}
