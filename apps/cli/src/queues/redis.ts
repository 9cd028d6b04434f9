import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, Secret, type KubeClient } from 'coppice/kube';
import { connectRedis, type RedisConnection } from 'coppice/redis';
import { createLogger } from 'coppice/telemetry';
import { startProcess } from 'coppice/testing';
import { QueueAdmin } from 'coppice/workqueue';
import { connect, type ClusterFlags } from '../cluster.ts';
import { releaseSettings } from '../release.ts';

export interface RedisFlags extends ClusterFlags {
  /** The release's. */
  namespace: string;
  redisUrl?: string;
}

const connectMs = 20_000;

/** Connects to `redisUrl`, or else to the release's own Redis as the platform's user. */
export async function reachRedis(
  flags: RedisFlags,
): Promise<AsyncDisposable & { redis: RedisConnection; admin: QueueAdmin }> {
  await using stack = new AsyncDisposableStack();
  let url = flags.redisUrl;
  if (url === undefined) {
    await using client = await connect(flags);
    url = await forwardIfInside(await platformUrl(client, flags.namespace), flags, stack);
  }
  const redis = stack.use(
    connectRedis(url, { telemetry: { log: createLogger({ level: 'silent' }) } }),
  );
  const outcome = new Promise((resolve) =>
    redis.client.once('ready', resolve).once('error', resolve),
  );
  await Promise.race([outcome, sleep(connectMs, undefined, { ref: false })]);
  const problem = redis.problem();
  if (problem) throw new Error(problem);
  return Object.assign(stack.move(), { redis, admin: new QueueAdmin(redis) });
}

async function platformUrl(client: KubeClient, namespace: string): Promise<string> {
  const { redisSecret: name } = await releaseSettings(client, namespace);
  const encoded = (await client.get(Secret, { namespace, name })).data?.['platform-url'];
  if (!encoded) throw new Error(`the Secret ${namespace}/${name} has no key "platform-url"`);
  return Buffer.from(encoded, 'base64').toString().trim();
}

/** Outside the cluster, a single server behind a Service is reached by `kubectl port-forward`. */
async function forwardIfInside(url: string, flags: ClusterFlags, stack: AsyncDisposableStack) {
  const parsed = URL.parse(url);
  const [, service, namespace] =
    /^([\w-]+)\.([\w-]+)\.svc(\.|$)/.exec(parsed?.hostname ?? '') ?? [];
  const { env } = process;
  if (parsed?.protocol !== 'redis:' || !service || !namespace || env.KUBERNETES_SERVICE_HOST)
    return url;
  const kubectl = stack.use(
    startProcess({
      command: 'kubectl',
      args: [
        ...['port-forward', '--address=127.0.0.1', `--namespace=${namespace}`],
        ...(flags.kubeconfig ? [`--kubeconfig=${flags.kubeconfig}`] : []),
        ...(flags.context ? [`--context=${flags.context}`] : []),
        ...[`service/${service}`, `:${parsed.port || '6379'}`],
      ],
      env,
    }),
  );
  const address = () => /Forwarding from (127\.0\.0\.1:\d+)/.exec(kubectl.output())?.[1];
  parsed.host = await kubectl.until('a port', address).catch((cause: unknown) => {
    const why = kubectl.output().trim() || messageOf(cause);
    throw new Error(`cannot forward a port to ${service}: ${why}; or give --redis-url`, { cause });
  });
  return parsed.href;
}
