import { existsSync } from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { startProcess, type RunningProcess } from '../../process.ts';

const here = fileURLToPath(import.meta.url);
const script = path.join(here, '..', `main${path.extname(here)}`);

/**
 * The API server's configuration that sends its connections through the proxy at `socket`. `cluster`
 * covers Services, APIServices, pods and nodes, and `controlplane` the webhooks that have a URL.
 */
export const egressConfiguration = (socket: string) => ({
  apiVersion: 'apiserver.k8s.io/v1beta1',
  kind: 'EgressSelectorConfiguration',
  egressSelections: ['cluster', 'controlplane'].map((name) => ({
    name,
    connection: { proxyProtocol: 'HTTPConnect', transport: { uds: { udsName: socket } } },
  })),
});

export interface EgressOptions {
  socket: string;
  /** Where, and as whom, it reads Services. */
  api: { url: string; caFile: string; token: string };
  logFile: string;
  signal?: AbortSignal;
}

/** Starts the proxy, and waits until it listens. While it is down the API server dials nothing. */
export async function startEgressProxy(options: EgressOptions): Promise<RunningProcess> {
  const { socket, api, logFile, signal } = options;
  await using onFailure = new AsyncDisposableStack();
  const proxy = onFailure.use(
    startProcess({
      name: 'egress-proxy',
      command: process.execPath,
      args: [script],
      env: {
        EGRESS_SOCKET: socket,
        API_URL: api.url,
        API_TOKEN: api.token,
        NODE_EXTRA_CA_CERTS: api.caFile,
      },
      logFile,
    }),
  );
  await proxy.until('the egress proxy', () => existsSync(socket), signal);
  onFailure.move();
  return proxy;
}
