import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { isatty } from 'node:tty';
import { tryParseJson } from '#base';
import { z } from 'zod';
import type { ClusterEntry, ExecConfig } from './kubeconfig-file.ts';

const maxOutputChars = 2 ** 20;
const maxComplaintChars = 2000;

const answerSchema = z.object({
  apiVersion: z.string().optional(),
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.string().nullish(),
  }),
});

/** A token, a certificate with its key, or both. */
export type ExecCredential = z.infer<typeof answerSchema>['status'];

/** Whether someone may be there to answer a plugin's prompt, or to follow its sign-in link. */
export const hasTerminal = (): boolean => isatty(0) || isatty(2);

/**
 * Runs a kubeconfig's exec plugin as kubectl does: what it writes to standard error is shown at
 * once, and it may read the terminal. (client-node holds back the first and allows no input.)
 * Rejects if it fails or gives no credential. `signal` kills it.
 */
export async function runExecPlugin(
  exec: ExecConfig,
  { cluster, ca, signal }: { cluster: ClusterEntry; ca: Buffer | undefined; signal: AbortSignal },
): Promise<ExecCredential> {
  const command = exec.command ?? '';
  const failure = (why: string) => new Error(`the exec plugin ${JSON.stringify(command)} ${why}`);
  const interactive = exec.interactiveMode !== 'Never' && isatty(0);
  if (exec.interactiveMode === 'Always' && !interactive)
    throw failure('has the interactiveMode Always, and standard input is not a terminal');
  const spec = { interactive, cluster: exec.provideClusterInfo ? infoOf(cluster, ca) : undefined };
  const env = { ...process.env };
  for (const { name, value } of exec.env ?? []) env[name ?? ''] = value ?? '';
  const { apiVersion } = exec;
  env.KUBERNETES_EXEC_INFO = JSON.stringify({ apiVersion, kind: 'ExecCredential', spec });

  const child = spawn(command, exec.args ?? [], {
    env,
    signal,
    killSignal: 'SIGKILL',
    stdio: interactive ? ['inherit', 'pipe', 'inherit'] : ['ignore', 'pipe', 'pipe'],
  });
  let [output, complaint] = ['', ''];
  child.stdout?.setEncoding('utf8').on('data', (text: string) => {
    if (output.length < maxOutputChars) output += text;
  });
  child.stderr?.setEncoding('utf8').on('data', (text: string) => {
    process.stderr.write(text);
    complaint = (complaint + text).slice(-maxComplaintChars);
  });
  await once(child, 'close').catch((error: unknown) => {
    if ((error as NodeJS.ErrnoException).code !== 'ENOENT') throw error;
    throw failure(`is not installed${exec.installHint ? `: ${exec.installHint.trim()}` : ''}`);
  });
  if (child.exitCode !== 0) {
    const status = child.signalCode ?? `status ${String(child.exitCode)}`;
    throw failure(`ended with ${status}${complaint ? `: ${complaint.trim()}` : ''}`);
  }

  const answer = parseAnswer(output);
  if (!answer) throw failure('did not print an ExecCredential with a status');
  if (answer.apiVersion !== apiVersion)
    throw failure(`answered in ${answer.apiVersion ?? 'no version'}, not in ${apiVersion ?? ''}`);
  const { token, clientCertificateData: cert, clientKeyData: key } = answer.status;
  if (!cert !== !key || !(token || cert))
    throw failure('must give a token, or a certificate with its key');
  return answer.status;
}

/** The parser's own error is dropped, since it would quote the credential. */
function parseAnswer(output: string) {
  return tryParseJson(answerSchema, output);
}

function infoOf(cluster: ClusterEntry, ca: Buffer | undefined) {
  const { extensions, 'certificate-authority': file, ...fields } = cluster;
  const config = extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec');
  return {
    ...fields,
    'certificate-authority-data': ca?.toString('base64'),
    config: config?.extension,
  };
}
