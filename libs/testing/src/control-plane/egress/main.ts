// The egress proxy's process. It is not the caller's own, which may block while a webhook is called.
// It imports only Node's modules, so that it starts at once.
import { serveEgress } from './proxy.ts';
import { servicePort, type List } from './services.ts';

const { EGRESS_SOCKET: socket = '', API_URL: url = '', API_TOKEN: token = '' } = process.env;

const list: List = async <T>(path: string) => {
  const response = await fetch(url + path, {
    headers: { authorization: `Bearer ${token}` },
    signal: AbortSignal.timeout(10_000),
  });
  if (!response.ok) throw new Error(`cannot list ${path}: ${await response.text()}`);
  return ((await response.json()) as { items: T[] }).items;
};

await serveEgress({ socket, servicePort: (host, port) => servicePort(list, host, port) });
