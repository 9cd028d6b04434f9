import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import tls from 'node:tls';
import { urlToHttpOptions } from 'node:url';

/** Where the API server is, and how to reach it. */
export interface ServerAddress {
  server: URL;
  proxy?: URL;
  connectTimeoutMs: number;
}

/** Parsing the certificates costs more than a handshake, so a credential's connections share it. */
const secureContexts = new WeakMap<tls.ConnectionOptions, tls.SecureContext>();

/** Connects to the server, through the proxy if there is one, and offers `protocols` by ALPN. */
export async function dial(
  address: ServerAddress,
  options: tls.ConnectionOptions,
  protocols: string[],
): Promise<net.Socket> {
  const signal = AbortSignal.timeout(address.connectTimeoutMs);
  const { host, port } = hostAndPort(address.server);
  let socket: net.Socket | undefined;
  try {
    socket = address.proxy
      ? await tunnel(address.proxy, address.server, signal)
      : net.connect(port, host);
    if (socket.connecting) await once(socket, 'connect', { signal });
    socket.setNoDelay(true).setKeepAlive(true, 30_000);
    if (address.server.protocol === 'http:') return socket;
    const servername = net.isIP(host) ? undefined : host;
    const secureContext = secureContexts.get(options) ?? tls.createSecureContext(options);
    secureContexts.set(options, secureContext);
    const connection = { secureContext, host, socket, ALPNProtocols: protocols };
    socket = tls.connect({ servername, ...options, ...connection });
    await once(socket, 'secureConnect', { signal });
    return socket;
  } catch (cause) {
    socket?.destroy();
    if (!signal.aborted) throw cause;
    throw new Error(`no answer from ${address.server.host} in ${address.connectTimeoutMs} ms`, {
      cause,
    });
  }
}

const defaultPorts: Record<string, number> = { 'http:': 80, 'https:': 443 };

export function hostAndPort(url: URL): { host: string; port: number } {
  const port = url.port ? Number(url.port) : (defaultPorts[url.protocol] ?? 1080);
  return { host: url.hostname.replace(/^\[|\]$/g, ''), port };
}

async function tunnel(proxy: URL, server: URL, signal: AbortSignal): Promise<net.Socket> {
  if (proxy.protocol.startsWith('socks5')) return socksTunnel(proxy, server);
  const authority = `${server.hostname}:${hostAndPort(server).port}`;
  const { auth } = urlToHttpOptions(proxy);
  const headers: Record<string, string> = { host: authority };
  if (auth) headers['proxy-authorization'] = `Basic ${Buffer.from(auth).toString('base64')}`;
  const request = (proxy.protocol === 'https:' ? https : http)
    .request({
      ...hostAndPort(proxy),
      method: 'CONNECT',
      path: authority,
      headers,
      signal,
      agent: false,
    })
    .end();
  const [response, socket] = (await once(request, 'connect')) as [http.IncomingMessage, net.Socket];
  if (response.statusCode === 200) return socket;
  socket.destroy();
  throw new Error(`the proxy ${proxy.host} refused with status ${response.statusCode ?? 0}`);
}

async function socksTunnel(proxy: URL, server: URL): Promise<net.Socket> {
  const { SocksClient } = await import('socks');
  const userId = decodeURIComponent(proxy.username);
  const password = decodeURIComponent(proxy.password);
  const { socket } = await SocksClient.createConnection({
    command: 'connect',
    proxy: { ...hostAndPort(proxy), type: 5, userId, password },
    destination: hostAndPort(server),
  });
  return socket;
}
