import { untilAborted } from '#base';
import { messageOf } from 'coppice/kube';
import { until } from 'coppice/testing';
import { RE2JS } from 're2js';
import { checkWebhook } from '../doctor/admission.ts';
import { packageFile } from '../installation.ts';
import { showHealth } from './demo/health.ts';
import { startStockProgram } from './demo/stock-program.ts';
import { demoNamespace, showSubnamespace } from './demo/subnamespace.ts';
import { SandboxDirectory, shellQuote } from './directory.ts';
import { sandboxRoot, startSandbox } from './index.ts';
import { releaseNamespace } from './release.ts';

export interface SessionOptions {
  dir: string;
  replicas: number;
  demo: boolean;
  adopt?: string;
}

/** `coppice sandbox`: prints its progress, and runs until `signal` aborts. Rejects if it cannot start. */
export async function runSession(options: SessionOptions, signal: AbortSignal): Promise<void> {
  const { replicas, adopt = '' } = options;
  try {
    RE2JS.compile(adopt);
  } catch (cause) {
    throw new Error(`--adopt is not a regular expression: ${messageOf(cause)}`, { cause });
  }
  using dir = new SandboxDirectory(options.dir);
  let writeInfo: (() => void) | undefined = undefined;
  console.log(`Starting the sandbox. Its logs are in ${dir.logs}`);
  await dir.linkPrograms();
  await using sandbox = await startSandbox({
    dir: dir.logs,
    replicas,
    values: { hierarchy: { adopt } },
    prometheus: true,
    audit: false,
    signal,
    onStep: (done) => console.log(`${process.uptime().toFixed(1).padStart(7)} s  ${done}`),
    onRestart(name) {
      console.log(`A process of ${name} ended, and was started again.`);
      writeInfo?.();
    },
  });
  // The API server learns of the webhook's certificate a moment after the watcher is ready.
  const isWebhookUp = async () => (await checkWebhook(sandbox.plane.client, releaseNamespace)).ok;
  await until('the webhook', isWebhookUp, { signal });

  await using demo = new AsyncDisposableStack();
  if (options.demo) {
    await using kubectl = await startStockProgram(sandbox, signal);
    await showSubnamespace(sandbox, signal);
    await kubectl.show();
    demo.use(await showHealth(sandbox, signal));
  }

  writeInfo = () => {
    const { plane, redisUrl, prometheusUrl, prometheusTargets, processes } = sandbox;
    dir.writeInfo({
      root: sandboxRoot,
      binDir: dir.bin,
      chart: packageFile('deploy/chart'),
      apiServer: { url: plane.url, ca: plane.ca, token: plane.token },
      redisUrl,
      prometheusUrl,
      prometheusTargets,
      processes,
    });
  };
  dir.writeKubeconfig(sandbox.plane.kubeconfig);
  writeInfo();

  const parent = options.demo ? demoNamespace : sandboxRoot;
  console.log(`
The sandbox is ready. kubectl, helm, valkey-cli and coppice are in ${dir.bin}
In another terminal, try:

  export KUBECONFIG=${shellQuote(dir.kubeconfig)} PATH=${shellQuote(dir.bin)}:"$PATH"
  kubectl coppice create mine -n ${parent}
  kubectl coppice tree
  kubectl coppice queues
  kubectl -n bundles-system get operatorscope bundles -o jsonpath='{.status.namespaces}'
  kubectl get bundles --all-namespaces

Prometheus is at ${sandbox.prometheusUrl ?? ''}. Ctrl-C stops everything.`);
  await untilAborted(signal);
  console.log('Stopping the sandbox.');
}
