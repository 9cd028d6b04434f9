import path from 'node:path';
import { kubeconfigText, requestToken } from '#base';
import { KubeClient } from 'coppice/kube';
import { run, startProcess, tempDir, until } from 'coppice/testing';
import { appScript, nodeFlags } from '../installation.ts';
import { replaceFile } from '../replace-file.ts';
import { isSandboxReady, readSandboxInfo, sandboxPid, type SandboxInfo } from './sandbox-info.ts';
import { say } from './say.ts';

/**
 * An admin's access to a sandbox. It is made from sandbox.json alone. No kubeconfig is read, not
 * even the sandbox's, to which other tools add their clusters while KUBECONFIG names it.
 */
export interface DevSandbox extends AsyncDisposable {
  readonly info: SandboxInfo;
  /** Its requests end when `signal` aborts. */
  readonly client: KubeClient;
  /** Aborts when the caller's signal does, and with an error when the sandbox stops. */
  readonly signal: AbortSignal;
  /** A private directory, which is deleted on disposal. */
  readonly scratch: string;
  /** Runs the sandbox's own program as the admin, and gives its output. */
  run(program: 'helm' | 'kubectl', args: string[], input?: string): Promise<string>;
  /** Writes a kubeconfig with a new token of a service account. */
  writeKubeconfig(file: string, account: { namespace: string; name: string }): Promise<void>;
}

/**
 * Uses the sandbox in `dir`, or starts one there. Disposal stops it only if it was started here.
 * Rejects if it cannot start, or `cancel` aborts.
 */
export async function openSandbox(dir: string, cancel: AbortSignal): Promise<DevSandbox> {
  await using stack = new AsyncDisposableStack();
  const pid = sandboxPid(dir);
  if (pid) say(`Using the sandbox in ${dir} (process ${pid}).`);
  const problem = pid
    ? () => (sandboxPid(dir) === pid ? undefined : 'it has stopped')
    : startSandboxProcess(dir, stack);
  const limits = { signal: cancel, timeoutMs: Infinity, hopeless: problem };
  await until('the sandbox', () => isSandboxReady(dir), limits);
  const info = readSandboxInfo(dir);

  const lost = new AbortController();
  const check = setInterval(() => {
    const why = problem();
    if (why) lost.abort(new Error(`lost the sandbox in ${dir}: ${why}`));
  }, 500);
  stack.defer(() => clearInterval(check));
  const signal = AbortSignal.any([cancel, lost.signal]);

  const scratch = stack.use(await tempDir()).path;
  const kubeconfig = path.join(scratch, 'admin-kubeconfig');
  replaceFile(kubeconfig, kubeconfigText(info.apiServer));
  const connection = await KubeClient.connect({ kubeconfig, env: {}, fieldManager: 'coppice-dev' });
  const client = stack.use(connection).with({ signal });

  const owned = stack.move();
  return {
    info,
    client,
    signal,
    scratch,
    run: (program, args, input) =>
      run(path.join(info.binDir, program), args, {
        input,
        env: { KUBECONFIG: kubeconfig, HOME: scratch },
      }),
    async writeKubeconfig(file, account) {
      const token = await requestToken(client, account);
      const { namespace } = account;
      replaceFile(file, kubeconfigText({ ...info.apiServer, token }, { namespace }));
    },
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}

/** Starts `coppice sandbox`, which `stack` stops. Gives a function that says why it has ended, if it has. */
function startSandboxProcess(dir: string, stack: AsyncDisposableStack): () => string | undefined {
  say(`Starting a sandbox in ${dir}. The first start downloads its programs, in a few minutes.`);
  const sandbox = startProcess({
    command: process.execPath,
    args: [...nodeFlags, appScript('cli'), 'sandbox', `--dir=${dir}`, '--replicas=1', '--no-demo'],
    env: process.env,
  });
  stack.defer(async () => {
    await sandbox.stop('SIGINT', 60_000);
  });
  const lastLines = () => sandbox.output().trimEnd().split('\n').slice(-20).join('\n');
  return () => (sandbox.running ? undefined : `it ended, saying:\n${lastLines()}`);
}
