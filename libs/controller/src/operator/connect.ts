import { isDnsLabel, KubeClient, messageOf, type Environment } from 'coppice/kube';
import { connectRedis, type RedisConnection } from 'coppice/redis';
import {
  createTelemetry,
  parseAddress,
  useLogDefaults,
  type Address,
  type Telemetry,
} from 'coppice/telemetry';
import type { OperatorOptions } from './options.ts';

/** An operator's configuration, and the connections that it names. */
export interface Connections {
  env: Environment;
  namespace: string;
  client: KubeClient;
  redis: RedisConnection | undefined;
  telemetry: Telemetry;
  metricsAddress: Address | undefined;
}

/** Reads the configuration, and opens the connections. `stack` gets those that are ours to close. */
export async function connect(
  options: OperatorOptions,
  stack: AsyncDisposableStack,
): Promise<Connections> {
  const { name, env = process.env } = options;
  // A variable that a manifest sets to nothing counts as unset.
  const setting = (variable: string) =>
    env[variable]?.trim() === '' ? undefined : env[variable]?.trim();
  const address = setting('METRICS_ADDRESS') ?? ':8080';
  const metricsAddress = address === 'off' ? undefined : parseAddress(address, 'METRICS_ADDRESS');
  const telemetry = createTelemetry(options.telemetry);
  naming('LOG_LEVEL', () => useLogDefaults(telemetry.log, { name, level: setting('LOG_LEVEL') }));
  telemetry.metrics.addProcessMetrics();
  const client =
    options.client ?? stack.use(await KubeClient.connect({ env, fieldManager: name, telemetry }));
  const namespace = setting('POD_NAMESPACE') ?? client.namespace;
  if (!isDnsLabel(namespace)) {
    throw new Error(`POD_NAMESPACE is ${JSON.stringify(namespace)}, which is not a namespace name`);
  }
  const redisUrl = setting('REDIS_URL');
  const redis =
    redisUrl === undefined
      ? undefined
      : stack.use(naming('REDIS_URL', () => connectRedis(redisUrl, { namespace, telemetry })));
  return { env, namespace, client, redis, telemetry, metricsAddress };
}

/** Runs `use`, and puts the name of the variable that it depends on before any complaint. */
function naming<T>(variable: string, use: () => T): T {
  try {
    return use();
  } catch (cause) {
    throw new Error(`${variable}: ${messageOf(cause)}`, { cause });
  }
}
