import { mkdtempDisposable } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { startGateway, type Gateway, type OnLeave } from '#gateway';
import type { KubeClient } from 'coppice/kube';
import { createLogger } from 'coppice/telemetry';
import { connect, type ClusterFlags } from '../cluster.ts';
import { asText } from '../output.ts';
import { ownNamespacesScope } from '../own-namespaces/scope.ts';
import { replaceFile } from '../replace-file.ts';
import { runCommand, type Exit } from './command.ts';
import { checkDestination, kubeconfigFor } from './kubeconfig.ts';
import { awaitOperatorScope } from './operator-scope.ts';

export interface ProxyOptions extends ClusterFlags {
  scope?: string;
  namespace?: string;
  onLeave?: OnLeave;
  writeKubeconfig?: string;
}

const stopSignals = ['SIGINT', 'SIGTERM', 'SIGHUP'];

/**
 * Runs a gateway with the caller's credentials until `command` ends or, with none, until a signal
 * comes. Writes nothing to standard output. Rejects if the gateway cannot start, or stops.
 */
export async function runProxy([program, ...args]: string[], options: ProxyOptions): Promise<Exit> {
  const { writeKubeconfig } = options;
  const chosen =
    writeKubeconfig === undefined ? undefined : await checkDestination(writeKubeconfig);
  await using client = await connect(options);
  const namespace = options.namespace ?? client.namespace;
  // A log line would land in the middle of the command's output, or of its screen.
  const level = process.env.LOG_LEVEL ?? (program === undefined ? 'warn' : 'error');
  await using gateway = await startGateway({
    client,
    namespace,
    scope: await chooseScope(client, namespace, options.scope),
    onLeave: options.onLeave ?? (options.scope ? 'keep' : 'drop'),
    rightsVary: !options.scope,
    telemetry: { log: createLogger({ level, destination: process.stderr }) },
  });

  await using scratch = await mkdtempDisposable(path.join(tmpdir(), 'coppice-proxy-'));
  const kubeconfig = chosen ?? path.join(scratch.path, 'kubeconfig');
  replaceFile(kubeconfig, kubeconfigFor(gateway, namespace));
  if (program === undefined) return await serveUntilSignal(gateway, kubeconfig);

  // In a pod, many programs prefer these two to KUBECONFIG, and would pass the proxy by.
  const { KUBERNETES_SERVICE_HOST, KUBERNETES_SERVICE_PORT, ...inherited } = process.env;
  // kubectl keeps a cache for each server's address, and ours is new every time.
  const env = { KUBECACHEDIR: scratch.path, ...inherited, KUBECONFIG: kubeconfig };
  const failed = new AbortController();
  gateway.stopped.catch((error: unknown) => failed.abort(error));
  const exit = await runCommand(program, args, { env, signal: failed.signal });
  failed.signal.throwIfAborted();
  return exit;
}

async function chooseScope(client: KubeClient, namespace: string, name: string | undefined) {
  if (name === undefined) return ownNamespacesScope(client, namespace);
  await awaitOperatorScope(client, { namespace, name });
  return { operatorScope: name };
}

async function serveUntilSignal(gateway: Gateway, kubeconfig: string): Promise<Exit> {
  const signalled = new Promise((resolve) => {
    for (const name of stopSignals) process.once(name, resolve);
  });
  console.error(
    `Serving on ${gateway.url} until interrupted. Use KUBECONFIG=${asText(kubeconfig)}`,
  );
  await Promise.race([signalled, gateway.stopped]);
  return { code: 0 };
}
