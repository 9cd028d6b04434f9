import { isIP } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import { SentinelConnector, type RedisOptions, type SentinelAddress } from 'ioredis';

/**
 * The TLS options for one host. Node sends SNI only when it is given a `servername`, and ioredis
 * gives none. A name from the URL wins, and an address is never sent (RFC 6066).
 */
export function tlsFor(host: string | undefined, tls: ConnectionOptions): ConnectionOptions {
  return !host || isIP(host) ? tls : { servername: host.replace(/\.$/, ''), ...tls };
}

/** The options that make a Sentinel client name each sentinel, and the primary, to which it connects. */
export function sentinelTls(tls: ConnectionOptions): RedisOptions {
  // ioredis has one `sentinelTLS` for all sentinels, so the method that applies it is replaced.
  const Base = SentinelConnector as unknown as new (options: unknown) => SentinelDialer;
  class NamingConnector extends Base {
    override connectToSentinel(sentinel: SentinelAddress, options?: RedisOptions): unknown {
      return super.connectToSentinel(sentinel, { ...options, tls: tlsFor(sentinel.host, tls) });
    }
  }
  return {
    Connector: NamingConnector,
    enableTLSForSentinelMode: true,
    // What this gives for the primary is passed to `tls.connect`.
    natMap(address) {
      const colon = address.lastIndexOf(':');
      const [host, port] = [address.slice(0, colon), Number(address.slice(colon + 1))];
      return { host, port, servername: tlsFor(host, tls).servername };
    },
  };
}

interface SentinelDialer extends InstanceType<NonNullable<RedisOptions['Connector']>> {
  connect: SentinelConnector['connect'];
  connectToSentinel(sentinel: SentinelAddress, options?: RedisOptions): unknown;
}
