import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';

export interface Targets extends AsyncDisposable {
  readonly port: number;
  /** From now on, requests for these paths are accepted and never answered. */
  hang(paths: readonly string[]): void;
  /** When each request for `path` came, by `performance.now()`. */
  arrivals(path: string): readonly number[];
}

/** One loopback server that stands for every target. Each check asks for a path of its own. */
export async function startTargets(): Promise<Targets> {
  const arrivals = new Map<string, number[]>();
  let hanging = new Set<string>();
  const server = createServer(({ url = '' }, response) => {
    arrivals.set(url, [...(arrivals.get(url) ?? []), performance.now()]);
    if (!hanging.has(url)) response.end('{"status":"green","leader":"node-1"}');
  });
  await once(server.listen({ host: '127.0.0.1', backlog: 4_096, port: 0 }), 'listening');
  return {
    port: (server.address() as AddressInfo).port,
    hang: (paths) => (hanging = new Set(paths)),
    arrivals: (path) => arrivals.get(path) ?? [],
    async [Symbol.asyncDispose]() {
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
}
