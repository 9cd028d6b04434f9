import { mkdirSync } from 'node:fs';
import path from 'node:path';
import { cacheDir, findProgram, freePort, run, startControlPlane, tempDir } from 'coppice/testing';
import { platformApps } from '../../apps/cli/src/installation.ts';
import { waitForCrds, ensureNamespace } from '../../apps/cli/src/sandbox/release.ts';
import { serveWebhook } from '../../apps/cli/src/sandbox/webhook-service.ts';
import { cliOf } from './checkout.ts';
import { Pods } from './pods.ts';

const system = 'coppice-system';

/** The chart's Deployments, Valkey's first. */
export const platformDeployments = ['valkey', ...platformApps].map((app) => ({
  namespace: system,
  name: `coppice-${app}`,
}));
export const operatorDeployment = { namespace: 'bundles-system', name: 'bundles' };

/**
 * Starts a control plane, and installs the chart and the example operator of the checkout `release`,
 * with two replicas of each app. Logs are kept in `logDir`, if there is one.
 */
export async function install(release, logDir) {
  await using stack = new AsyncDisposableStack();
  const dir = stack.use(await tempDir()).path;
  const logs = logDir ?? dir;
  mkdirSync(logs, { recursive: true });
  const plane = stack.use(await startControlPlane({ dir: logs, audit: logDir !== undefined }));
  const pods = stack.use(new Pods(plane, { dir, logs, valkeyPort: await freePort() }));
  const webhook = stack.use(await serveWebhook(pods.webhookServers));

  const values = {
    hierarchy: { roots: ['tenants'], adopt: 'legacy-.*' },
    scope: {
      operatorNamespaces: ['bundles-system', 'reports-system'],
      clusterRoles: ['bundles'],
      resources: [{ group: 'example.coppice.dev', resource: 'bundles' }],
    },
    health: { podCIDRs: ['127.0.0.0/8'] },
    webhook: { url: webhook.url },
  };
  const env = {
    KUBECONFIG: plane.kubeconfig,
    HOME: dir,
    NODE_COMPILE_CACHE: path.join(cacheDir(), 'compiled'),
  };

  const installation = {
    plane,
    pods,
    /** Runs `helm install` or `helm upgrade` with a checkout's chart. The values never change. */
    async helm(verb, checkout) {
      const args = [verb, 'coppice', path.join(checkout, 'deploy/chart'), '-n', system, '-f', '-'];
      await run(await findProgram('helm'), args, { env, input: JSON.stringify(values) });
      await waitForCrds(plane.client);
    },
    /** Runs `coppice queues ARGS` from a checkout, as the cluster's admin, and gives its JSON. */
    async queues(checkout, ...args) {
      const [node, ...cli] = cliOf(checkout);
      return JSON.parse(await run(node, [...cli, 'queues', ...args, '--output=json'], { env }));
    },
  };

  for (const name of [system, ...values.hierarchy.roots, ...values.scope.operatorNamespaces])
    await ensureNamespace(plane.client, name);
  await installation.helm('install', release);
  await plane.kubectl(['apply', '-f', path.join(release, 'apps/example-operator/deploy')]);
  await waitForCrds(plane.client);
  const [valkey, ...apps] = platformDeployments;
  await pods.start(valkey, release);
  await Promise.all([...apps, operatorDeployment].map((name) => pods.start(name, release)));

  const owned = stack.move();
  return { ...installation, [Symbol.asyncDispose]: () => owned.disposeAsync() };
}
