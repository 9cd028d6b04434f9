import { once } from 'node:events';
import { createServer } from 'node:http';
import { BlockList, connect, isIP } from 'node:net';
import { pipeline } from 'node:stream/promises';

export interface EgressProxyOptions {
  /** The Unix socket to listen on. */
  socket: string;
  /** The port on 127.0.0.1 that stands for a Service's. Undefined if `host` is no Service. */
  servicePort: (host: string, port: number) => Promise<number | undefined>;
}

const loopbackRanges = new BlockList();
loopbackRanges.addSubnet('127.0.0.0', 8);
loopbackRanges.addAddress('::1', 'ipv6');

/**
 * Serves HTTP CONNECT, and connects only to loopback addresses. It never resolves a name. A refusal's
 * cause is in the status line, which is the part that the API server quotes in its errors.
 */
export async function serveEgress(options: EgressProxyOptions): Promise<AsyncDisposable> {
  async function dial(authority: string) {
    const [, bracketed, plain, digits] = /^(?:\[(.+)\]|([^:]+)):(\d+)$/.exec(authority) ?? [];
    const host = (bracketed ?? plain)?.toLowerCase();
    if (!host) throw new Error(`${authority} is not HOST:PORT`);
    const upstream = connect({ ...(await route(host, Number(digits))), noDelay: true });
    await once(upstream, 'connect');
    return upstream;
  }

  async function route(host: string, port: number) {
    const family = isIP(host);
    if (family && loopbackRanges.check(host, family === 6 ? 'ipv6' : 'ipv4')) return { host, port };
    const local = host === 'localhost' ? port : await options.servicePort(host, port);
    if (local !== undefined) return { host: '127.0.0.1', port: local };
    throw new Error(`this control plane dials only loopback and Services, and ${host} is neither`);
  }

  const server = createServer((_, response) => response.writeHead(405).end());
  server.on('connect', ({ url = '' }, client, head) => {
    client.on('error', () => undefined);
    dial(url).then(
      (upstream) => {
        client.write('HTTP/1.1 200 OK\r\n\r\n');
        upstream.write(head);
        return pipeline(client, upstream, client).catch(() => upstream.destroy());
      },
      (error: unknown) => {
        const cause = (error instanceof Error ? error.message : '').replace(/[^ -~]/g, '?');
        client.end(`HTTP/1.1 502 ${cause}\r\nContent-Length: 0\r\n\r\n`);
      },
    );
  });
  await once(server.listen(options.socket), 'listening');
  return server;
}
