import { devNull } from 'node:os';
import path from 'node:path';
import { Worker } from 'node:worker_threads';
import type { Manifests, RenderSettings } from './render/index.ts';

export interface RenderRequest {
  files: string[];
  settings: RenderSettings;
}

export type RenderAnswer = { manifests: Manifests } | { problem: string };

const script = path.join(import.meta.dirname, `render-worker${path.extname(import.meta.filename)}`);
const timeoutMs = 60_000;

/**
 * Runs an operator's modules, as they are on disk now, and renders its manifests. They run in a thread
 * that has no cluster and ends with the call, so a module that starts the operator reaches nothing.
 * Rejects if they cannot be loaded or rendered, after a minute, and when `signal` aborts.
 */
export async function renderModules(
  request: RenderRequest,
  signal?: AbortSignal,
): Promise<Manifests> {
  signal?.throwIfAborted();
  const env = withoutConnections(process.env);
  const worker = new Worker(script, { workerData: request, env, stdout: true });
  // Standard output is for the command's result.
  worker.stdout.pipe(process.stderr, { end: false });
  const { promise, resolve, reject } = Promise.withResolvers<RenderAnswer>();
  const giveUp = (why: string) => () =>
    reject(new Error(`${request.files.join(', ')} ${why}; a module must not start the operator`));
  worker.once('message', resolve).on('error', reject).once('exit', giveUp('ended the process'));
  const timer = setTimeout(giveUp(`did not load in ${timeoutMs / 1000} s`), timeoutMs);
  const abort = () => reject(signal?.reason);
  signal?.addEventListener('abort', abort);
  try {
    const answer = await promise;
    if ('problem' in answer) throw new Error(answer.problem);
    return answer.manifests;
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener('abort', abort);
    await worker.terminate();
  }
}

/** `env` without what leads to a cluster or a Redis, and without the addresses that an install sets. */
export function withoutConnections(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const isConnection = /^(KUBERNETES_|(COPPICE_)?REDIS_URL$|(WEBHOOK|METRICS)_ADDRESS$)/;
  const kept = Object.entries(env).filter(([name]) => !isConnection.test(name));
  // With no KUBECONFIG at all, a client would fall back to ~/.kube/config.
  return { ...Object.fromEntries(kept), KUBECONFIG: devNull };
}
