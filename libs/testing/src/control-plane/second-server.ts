import { freePort, loopback } from '../port.ts';
import { startProcess } from '../process.ts';
import { findProgram } from '../programs/index.js';
import { apiServerFlags } from './flags.ts';
import { isReady, type ControlPlane } from './start.ts';

/** Disposing of it kills it. */
export interface SecondApiServer extends AsyncDisposable {
  /** On 127.0.0.1. It has the first server's certificate, and takes the same tokens. */
  readonly port: number;
  /** Stops it with `signal`, and resolves once it is ready again on the same port. */
  restart(signal: 'SIGTERM' | 'SIGKILL'): Promise<void>;
}

/**
 * Starts another API server on a control plane's etcd, with the default flags and no audit log.
 * Rejects with its last output if it exits, or is not ready in two minutes.
 */
export async function startSecondApiServer(plane: ControlPlane): Promise<SecondApiServer> {
  const { files, ports } = plane.layout;
  const port = await freePort();
  const command = await findProgram('kube-apiserver');
  const launch = () =>
    startProcess({ command, args: apiServerFlags(files, { ...ports, api: port }) });
  let server = launch();
  const ready = () =>
    server.until('the second API server', () => isReady(`https://${loopback}:${port}`, files.ca));
  await using onFailure = new AsyncDisposableStack();
  onFailure.defer(() => server[Symbol.asyncDispose]());
  await ready();

  const owned = onFailure.move();
  return {
    port,
    async restart(signal) {
      await server.stop(signal, 5_000);
      server = launch();
      await ready();
    },
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}
