import { existsSync, rmSync } from 'node:fs';
import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { messageOf } from 'coppice/kube';
import { freePort } from 'coppice/testing';
import { renderModules } from '../author/render-modules.ts';
import type { Manifests } from '../author/render/index.ts';
import { replaceFile } from '../replace-file.ts';
import { shellQuote } from '../sandbox/directory.ts';
import { watchSource } from './changes.ts';
import { install } from './install.ts';
import { startOperator } from './operator-process.ts';
import { defaultSandboxDir } from './sandbox-info.ts';
import { openSandbox } from './sandbox.ts';
import { say } from './say.ts';
import { addTenant, devTenant } from './tenant.ts';

export interface DevFlags {
  main: string;
  namespace?: string;
  sandbox?: string;
  apply?: string[];
}

/**
 * `coppice dev`: runs until `cancel` aborts, and then stops all that it started. A fault in the
 * operator's code is printed, and the next change tries again. Rejects if a file is missing, or if
 * the sandbox cannot start or stops.
 */
export async function runDev(files: string[], flags: DevFlags, cancel: AbortSignal): Promise<void> {
  const { main, namespace, apply = [], sandbox: dir = defaultSandboxDir(process.env) } = flags;
  const missing = [...files, main, ...apply].find((file) => !existsSync(file));
  if (missing) {
    throw new Error(`there is no ${missing}; run this in an operator's project, or name its files`);
  }
  await using stack = new AsyncDisposableStack();
  const sandbox = stack.use(await openSandbox(dir, cancel));
  const { info, signal } = sandbox;
  const tenantKubeconfig = path.join(dir, 'tenant-kubeconfig');
  await addTenant(sandbox, tenantKubeconfig);
  for (const file of apply) {
    await sandbox.run('kubectl', ['apply', '--server-side', `--filename=${path.resolve(file)}`]);
  }

  const metricsAddress = `127.0.0.1:${await freePort()}`;
  const webhookPort = await freePort();
  const settings = { namespace, localWebhookPort: webhookPort, subtrees: [info.root] };
  const targetsFile = path.join(info.prometheusTargets, `${process.pid}.json`);
  stack.defer(() => rmSync(targetsFile, { force: true }));
  const kubectl = (kubeconfig: string) =>
    [path.join(dir, path.basename(info.binDir), 'kubectl'), `--kubeconfig=${kubeconfig}`]
      .map(shellQuote)
      .join(' ');
  let advice = `
  As the tenant, in ${devTenant.namespace}:  ${kubectl(tenantKubeconfig)}
  As the cluster's admin:        ${kubectl(path.join(dir, 'kubeconfig'))}
  Metrics are at http://${metricsAddress}/metrics, and Prometheus is at ${info.prometheusUrl}
  Saving a file restarts the operator. Ctrl-C stops it.`;

  const names = new Set<string>();
  let installed: Manifests | undefined;
  let operator: AsyncDisposable | undefined;
  const stopOperator = async () => operator?.[Symbol.asyncDispose]();
  stack.defer(stopOperator);

  /** The old process runs on until the new code has loaded and been installed. */
  async function restart() {
    const manifests = await renderModules({ files, settings }, signal);
    const { name } = manifests;
    if (!isDeepStrictEqual(manifests, installed)) {
      say(`Installing ${name} in ${manifests.namespace}.`);
      installed = undefined;
      await install(sandbox, manifests, names.add(name));
      const labels = { job: name, namespace: manifests.namespace };
      replaceFile(targetsFile, JSON.stringify([{ targets: [metricsAddress], labels }]));
      installed = manifests;
    }
    await stopOperator();
    operator = await startOperator(sandbox, {
      name,
      namespace: manifests.namespace,
      main,
      metricsAddress,
      webhookAddress: `127.0.0.1:${webhookPort}`,
      onReady() {
        say(`${name} is ready.${advice}`);
        advice = '';
      },
    });
  }

  const dirs = ['.', ...[main, ...files].map((file) => path.dirname(file))];
  const changes = stack.use(await watchSource(dirs, dir));
  for (;;) {
    await restart().catch((error: unknown) => {
      if (!signal.aborted) say(`${messageOf(error)}\nSave a file to try again.`);
    });
    const changed = await changes.next(signal);
    if (changed === undefined) break;
    say(`${changed} has changed.`);
  }
  if (!cancel.aborted) signal.throwIfAborted();
  say('Stopping.');
}
