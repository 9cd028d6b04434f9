import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';

/** The only address that anything here listens on. */
export const loopback = '127.0.0.1';

/**
 * Finds a TCP port on 127.0.0.1 that stays free, so a server can be stopped and started on it. It
 * lies below the range that the kernel gives to outgoing connections. The UDP port of the same
 * number stays bound until this process ends, which keeps `freePort` in any process from giving it
 * again. Rejects if 100 random ports are all in use.
 */
export async function freePort(): Promise<number> {
  let cause: unknown;
  for (let tries = 0; tries < 100; tries++) {
    // Redis Cluster also listens 10,000 above its port, so ports are taken from a range that narrow.
    const port = randomInt(12_000, 22_000);
    const reservation = createSocket('udp4').unref();
    try {
      const bound = once(reservation, 'listening');
      reservation.bind({ port, address: loopback, exclusive: true });
      await bound;
      const probe = createServer().listen(port, loopback);
      await once(probe, 'listening');
      await probe[Symbol.asyncDispose]();
      return port;
    } catch (error) {
      reservation.close();
      cause = error;
    }
  }
  throw new Error(`found no free port on ${loopback}`, { cause });
}
