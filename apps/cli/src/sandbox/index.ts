import { readFileSync, writeFileSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import path from 'node:path';
import { startControlPlane, tempDir } from 'coppice/testing';
import { appNames, type AppName } from '../installation.ts';
import type { Sandbox, SandboxOptions } from './types.ts';
import { exampleAccount, exampleValues, installExample } from './example.ts';
import { startPrometheus } from './prometheus.ts';
import {
  ensureNamespace,
  installChart,
  mergeValues,
  releaseNamespace,
  settingsOf,
} from './release.ts';
import { Replica } from './replica.ts';
import { startBundledValkey } from './valkey.ts';
import { serveWebhook } from './webhook-service.ts';

export type { Sandbox, SandboxOptions } from './types.ts';

export const sandboxRoot = 'tenants';

/**
 * Starts a control plane and Valkey, installs the chart, and runs each app as a process with its
 * own service account's token and Redis user. Resolves once every app is ready. If a step fails or
 * `signal` aborts, it stops all that it started and rejects. If the cause is a crash of Kubernetes
 * itself, which a kubelet would have mended, it prints that and starts over, once.
 */
export async function startSandbox(options: SandboxOptions = {}): Promise<Sandbox> {
  const crashes: string[] = [];
  const onCrash = (report: string) => {
    crashes.push(report);
    console.error(report);
  };
  try {
    return await start(options, onCrash);
  } catch (error) {
    if (crashes.length === 0 || options.signal?.aborted) throw error;
    return start(options, onCrash);
  }
}

async function start(options: SandboxOptions, onCrash: (report: string) => void): Promise<Sandbox> {
  const { apps = appNames, audit, apiServerArgs, helmArgs, onStep, signal } = options;
  await using stack = new AsyncDisposableStack();
  const dir = stack.use(await tempDir()).path;
  const logs = options.dir ?? dir;
  await mkdir(logs, { recursive: true });

  const plane = stack.use(
    await startControlPlane({ dir: logs, audit, apiServerArgs, signal, onCrash }),
  );
  await options.beforeInstall?.(plane);
  await ensureNamespace(plane.client, releaseNamespace);

  const replicas = await createReplicas(logs, options);
  const replicasOf = (name: AppName) => replicas.filter((replica) => replica.name === name);
  const webhook = stack.use(await serveWebhook(replicasOf('hierarchy-watcher')));
  const withExample = apps.includes('example-operator');
  let values = mergeValues(
    {
      hierarchy: { roots: [sandboxRoot] },
      scope: { operatorNamespaces: [exampleAccount.namespace] },
      webhook: { url: webhook.url },
      apps: { replicas: 0 },
      // With no node, a Pod is given a loopback address by hand.
      health: { podCIDRs: ['127.0.0.0/8'] },
      ...(withExample && (await exampleValues())),
    },
    options.values ?? {},
  );
  const { operatorNamespaces } = settingsOf(values).scope;
  const valkey = stack.use(
    await startBundledValkey({ plane, operatorNamespaces, dir, logDir: logs }),
  );
  const { platformUrl, operatorUrls } = valkey.users;
  const redisUrls = { platform: platformUrl, operator: operatorUrls.values().next().value ?? '' };
  onStep?.('Kubernetes and Valkey are up');

  await installChart(values, { plane, dir, helmArgs, signal });
  await valkey.startReloader();
  if (withExample) await installExample(plane.client, settingsOf(values).hierarchy.roots);
  onStep?.('The chart is installed');

  async function startApp(name: AppName, { wait = true } = {}) {
    const isExample = name === 'example-operator';
    const account = isExample
      ? exampleAccount
      : { namespace: releaseNamespace, name: `coppice-${name}` };
    const env = {
      KUBECONFIG: (await plane.serviceAccount(account.namespace, account.name)).kubeconfig,
      POD_NAMESPACE: account.namespace,
      REDIS_URL: isExample ? (operatorUrls.get(account.namespace) ?? '') : redisUrls.platform,
      HIERARCHY_MODE: settingsOf(values).hierarchy.mode,
      ...options.env,
    };
    if (stopping) return;
    for (const replica of replicasOf(name)) replica.start(env);
    if (wait) await Promise.all(replicasOf(name).map((replica) => replica.ready(signal)));
  }
  let stopping = false;
  stack.defer(async () => {
    stopping = true;
    await Promise.all(replicas.map((replica) => replica.stop('SIGTERM', 2000)));
  });
  const prometheus = options.prometheus
    ? stack.use(
        await startPrometheus({
          replicas: apps.flatMap(replicasOf),
          dir,
          logFile: path.join(logs, 'prometheus.log'),
          signal,
          ...(options.prometheus !== true && options.prometheus),
        }),
      )
    : undefined;
  await Promise.all(apps.map((name) => startApp(name)));
  onStep?.('The apps are ready');

  const owned = stack.move();
  return {
    plane,
    valkey: valkey.server,
    redisUrl: valkey.server.url,
    redisUrls,
    prometheusUrl: prometheus?.url,
    prometheusTargets: prometheus?.targetsDir,
    get processes() {
      return replicas.flatMap(({ name, pid, url, webhookPort }) =>
        pid ? [{ name, pid, url, webhookPort }] : [],
      );
    },
    startApp,
    async stopApp(name, stopSignal) {
      await Promise.all(replicasOf(name).map((replica) => replica.stop(stopSignal)));
    },
    async upgrade(change) {
      const next = mergeValues(values, change);
      await installChart(next, { plane, dir, helmArgs });
      values = next;
    },
    logs: (name) =>
      replicasOf(name)
        .map(({ logFile }) => readFileSync(logFile, 'utf8'))
        .join(''),
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}

async function createReplicas(logs: string, options: SandboxOptions) {
  const { replicas = 1, memoryLimitsMiB, onRestart } = options;
  const all: Replica[] = [];
  for (const name of appNames) {
    for (let index = 0; index < replicas; index++) {
      const logFile = path.join(logs, `${name}-${index}.log`);
      writeFileSync(logFile, '');
      const memoryLimitMiB = memoryLimitsMiB?.[name];
      all.push(
        await Replica.create({ name, logFile, memoryLimitMiB, onRestart: () => onRestart?.(name) }),
      );
    }
  }
  return all;
}
