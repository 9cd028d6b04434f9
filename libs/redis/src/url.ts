import { readFileSync } from 'node:fs';
import type { ConnectionOptions } from 'node:tls';
import { defaultInstallation } from './keys.ts';

/** A parsed Redis URL. */
export interface RedisTarget {
  topology: 'standalone' | 'sentinel' | 'cluster';
  /** The server, the sentinels, or some of the cluster's nodes. */
  nodes: { host: string; port: number }[];
  /** The name under which the sentinels know the primary. */
  primary?: string;
  db: number;
  username?: string;
  password?: string;
  sentinelUsername?: string;
  sentinelPassword?: string;
  tls?: ConnectionOptions;
  installation: string;
}

const urlPattern =
  /^redis(s?)(?:\+(sentinel|cluster))?:\/\/(?:([^/?#]*)@)?([^/?#@]+)([^?#@]*)(?:\?([^#]*))?$/;
const tlsFiles = ['ca', 'cert', 'key'];
const tlsParameters = [...tlsFiles, 'servername'];
const sentinelParameters = ['sentinelUsername', 'sentinelPassword'];

/** The error quotes nothing of the URL: in a malformed one, any part could be the password. */
function invalidUrl(why: string): Error {
  return new Error(`the Redis URL is not valid: ${why}`);
}

/**
 * Parses a URL of the form that `connectRedis` documents, and reads the TLS files that it names.
 * Throws if it is malformed, or if a file cannot be read.
 */
export function parseRedisUrl(url: string): RedisTarget {
  const match = urlPattern.exec(url.trim());
  if (!match) {
    throw invalidUrl(
      'write it as redis[s][+sentinel|+cluster]://[USER:PASSWORD@]HOST[:PORT], ' +
        'with the password percent-encoded',
    );
  }
  const [, secure, kind, credentials = '', hosts = '', path = '', search] = match;
  const topology = kind === 'sentinel' || kind === 'cluster' ? kind : 'standalone';
  const query = new URLSearchParams(search);
  const allowed = [
    'installation',
    ...(secure ? tlsParameters : []),
    ...(topology === 'sentinel' ? sentinelParameters : []),
  ];
  if (query.keys().some((name) => !allowed.includes(name))) {
    throw invalidUrl(`this scheme takes no parameter but ${allowed.join(', ')}`);
  }
  const nodes = hosts.split(',').map((h) => parseNode(h, topology === 'sentinel' ? 26379 : 6379));
  if (topology === 'standalone' && nodes.length > 1) {
    throw invalidUrl('several hosts need the scheme redis+sentinel or redis+cluster');
  }
  const [username = '', ...password] = credentials.split(':');
  return {
    topology,
    nodes,
    ...parsePath(path, topology),
    username: decode(username) || undefined,
    password: decode(password.join(':')) || undefined,
    sentinelUsername: query.get('sentinelUsername') ?? undefined,
    sentinelPassword: query.get('sentinelPassword') ?? undefined,
    tls: secure ? readTls(query) : undefined,
    installation: query.get('installation') ?? defaultInstallation,
  };
}

function parseNode(text: string, defaultPort: number): { host: string; port: number } {
  const match = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?$/i.exec(text);
  const host = match?.[1] ?? match?.[2];
  const port = Number(match?.[3] ?? defaultPort);
  if (!host || port < 1 || port > 65_535) {
    throw invalidUrl('each host is HOST or HOST:PORT, with a port from 1 to 65535');
  }
  return { host, port };
}

function parsePath(path: string, topology: RedisTarget['topology']) {
  const parts = path.split('/').filter(Boolean).map(decode);
  const primary = topology === 'sentinel' ? parts.shift() : undefined;
  if (topology === 'sentinel' && !primary) {
    throw invalidUrl("put the primary's name after the sentinels, as in HOST1,HOST2/NAME");
  }
  const db = parts.join('/') || '0';
  if (!/^\d{1,5}$/.test(db)) throw invalidUrl('the database in its path must be a number');
  if (topology === 'cluster' && Number(db) !== 0) throw invalidUrl('a cluster has only database 0');
  return { primary, db: Number(db) };
}

function readTls(query: URLSearchParams): ConnectionOptions {
  const [ca, cert, key] = tlsFiles.map((name) => {
    const path = query.get(name);
    try {
      return path === null ? undefined : readFileSync(path);
    } catch (cause) {
      throw new Error(`cannot read the file that the Redis URL gives as "${name}"`, { cause });
    }
  });
  if (!cert !== !key) throw invalidUrl('"cert" and "key" go together');
  const servername = query.get('servername');
  // Without `allowPartialTrustChain`, OpenSSL trusts an intermediate only along with its root.
  return { ca, cert, key, allowPartialTrustChain: true, ...(servername && { servername }) };
}

function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw invalidUrl('it has a "%" that starts no escape; write that character as %25');
  }
}
