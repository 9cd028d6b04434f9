import { BlockList, isIP } from 'node:net';
import { hostAndPort } from './dial.ts';
import type { Environment } from './kubeconfig.ts';

const schemes = ['http:', 'https:', 'socks5:', 'socks5h:'];
const neverProxied = ['127.0.0.0/8', '::1'];

/**
 * The proxy that kubectl would use for `server`: the cluster's `proxy-url`, or else HTTPS_PROXY or
 * HTTP_PROXY unless the server is on loopback or in NO_PROXY. Throws if that is not a proxy's URL.
 */
export function proxyFor(
  server: URL,
  proxyUrl: string | undefined,
  env: Environment,
): URL | undefined {
  if (proxyUrl) return parseProxy(proxyUrl, "the kubeconfig's proxy-url");
  const read = (name: string) => [env[name], env[name.toLowerCase()]].find(Boolean);
  const variable = server.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const proxy = read(variable);
  const target = hostAndPort(server);
  if (!proxy || target.host === 'localhost') return undefined;
  const exceptions = [...neverProxied, ...(read('NO_PROXY') ?? '').toLowerCase().split(',')];
  if (exceptions.some((entry) => matches(entry.trim(), target))) return undefined;
  return parseProxy(proxy.includes('://') ? proxy : `http://${proxy}`, variable);
}

/** The error leaves the text out, since it may hold a password. */
function parseProxy(text: string, source: string): URL {
  const url = URL.parse(text);
  if (url && schemes.includes(url.protocol)) return url;
  throw new Error(`${source} is not an http, https or socks5 URL`);
}

/** An entry is `*`, a CIDR block, or an address or domain with an optional port. */
function matches(entry: string, { host, port }: { host: string; port: number }): boolean {
  if (entry === '*') return true;
  const [, name = entry, onlyPort] = /^\[?(.+?)\]?:(\d+)$/.exec(isIP(entry) ? '' : entry) ?? [];
  if (name === '' || (onlyPort && Number(onlyPort) !== port)) return false;
  if (isIP(host)) return isInBlock(host, name);
  // "example.com" covers itself and its subdomains, and ".example.com" only the subdomains.
  const domain = name.replace(/^\*\./, '.');
  return domain.startsWith('.') ? host.endsWith(domain) : `.${host}`.endsWith(`.${domain}`);
}

function isInBlock(address: string, block: string): boolean {
  const [, base = '', bits] = /^([^/]+)(?:\/(\d+))?$/.exec(block) ?? [];
  const [family, width] = isIP(address) === 4 ? (['ipv4', 32] as const) : (['ipv6', 128] as const);
  if (isIP(base) !== isIP(address) || Number(bits) > width) return false;
  const list = new BlockList();
  list.addSubnet(base, Number(bits ?? width), family);
  return list.check(address, family);
}
