import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Address } from './address.ts';
import type { Metrics } from './metrics.ts';

/** Says what is wrong, or returns nothing when all is well. */
export type Check = () => string | undefined;

export interface ProbeOptions {
  address: Address;
  metrics: Metrics;
  /** Fails when only a restart can help. Passes by default. */
  healthy?: Check;
  /** Fails while the process cannot do its work. Passes by default. */
  ready?: Check;
}

export interface ProbeServer extends AsyncDisposable {
  readonly port: number;
}

/** Serves `/metrics`, `/healthz` and `/readyz`. Resolves once it is listening. */
export async function serveProbes(options: ProbeOptions): Promise<ProbeServer> {
  const server = createServer({ requestTimeout: 10_000 }, (request, response) => {
    answer(request.url?.split('?')[0], response, options).catch((error: unknown) => {
      reply(response, 500, `${String(error)}\n`);
    });
  });
  await once(server.listen(options.address), 'listening');
  return {
    port: (server.address() as AddressInfo).port,
    async [Symbol.asyncDispose]() {
      server.closeAllConnections();
      await server[Symbol.asyncDispose]();
    },
  };
}

async function answer(path: string | undefined, response: ServerResponse, options: ProbeOptions) {
  if (path === '/metrics') {
    reply(response, 200, await options.metrics.text(), options.metrics.contentType);
  } else if (path === '/healthz' || path === '/readyz') {
    const problem = (path === '/healthz' ? options.healthy : options.ready)?.();
    reply(response, problem === undefined ? 200 : 503, `${problem ?? 'ok'}\n`);
  } else {
    reply(response, 404, 'not found; try /metrics, /healthz or /readyz\n');
  }
}

function reply(response: ServerResponse, status: number, body: string, type = 'text/plain') {
  response.writeHead(status, { 'content-type': type }).end(body);
}
