import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort, loopback } from './port.ts';

export interface FaultProxyOptions {
  /** The loopback port of the server behind the proxy. */
  port: number;
}

/** A TCP proxy that can be told to misbehave. TLS passes through it untouched. */
export interface FaultProxy extends AsyncDisposable {
  /** Where clients connect, on 127.0.0.1. */
  readonly port: number;
  /** Connections open now. */
  readonly connections: number;
  /** Connections taken since the start, with those that were reset at once. */
  readonly accepted: number;
  /** Resets every open connection, and then the `next` new ones (`Infinity`: until `heal`). */
  reset(next?: number): void;
  /**
   * Drops all traffic and keeps the sockets open, as a dead NAT entry does. A connection that has
   * been swallowed stays so for good. New ones are swallowed until `heal`, unless `onlyOpen` is set.
   */
  swallow(options?: { onlyOpen?: boolean }): void;
  /** Delays what the server sends by `ms`, and keeps its order. */
  delay(ms: number): void;
  /** Ends every fault for new connections, and the delay for all. */
  heal(): void;
}

interface ProxiedConnection {
  client: Socket;
  server: Socket;
  swallowed: boolean;
}

/**
 * Starts a proxy on a free loopback port. It forwards everything until a fault is set. It does not
 * check that the server is up. Disposing of it resets every connection.
 */
export async function startFaultProxy(target: FaultProxyOptions): Promise<FaultProxy> {
  const links = new Set<ProxiedConnection>();
  const healthy = { resets: 0, swallowing: false, delayMs: 0 };
  const faults = { ...healthy };
  let accepted = 0;

  const listener = createServer({ noDelay: true }, (client) => {
    accepted++;
    client.on('error', () => undefined);
    if (faults.resets > 0) {
      faults.resets--;
      client.resetAndDestroy();
      return;
    }
    const server = connect({ port: target.port, host: loopback, noDelay: true });
    const link = { client, server, swallowed: faults.swallowing };
    links.add(link);
    server.on('error', () => undefined);
    client.once('close', () => {
      links.delete(link);
      server.destroySoon();
    });
    client.on('data', (chunk) => link.swallowed || server.write(chunk));
    const later = inOrder(() => faults.delayMs);
    server.on('data', (chunk) => later(() => link.swallowed || client.write(chunk)));
    server.once('close', () => later(() => link.swallowed || client.end()));
  });
  const port = await freePort();
  await once(listener.listen(port, loopback), 'listening');

  function reset(next = 0) {
    faults.resets = next;
    for (const { client, server } of links) {
      // A socket that is already being shut down cannot be reset.
      if (client.writableEnded) client.destroy();
      else client.resetAndDestroy();
      server.destroy();
    }
    links.clear();
  }

  return {
    port,
    get connections() {
      return links.size;
    },
    get accepted() {
      return accepted;
    },
    reset,
    swallow({ onlyOpen = false } = {}) {
      faults.swallowing = !onlyOpen;
      for (const link of links) link.swallowed = true;
    },
    delay: (ms) => void (faults.delayMs = ms),
    heal: () => void Object.assign(faults, healthy),
    async [Symbol.asyncDispose]() {
      reset(Infinity);
      if (listener.listening) await listener[Symbol.asyncDispose]();
    },
  };
}

/** Runs each step after the delay in force when it came, and never before an earlier step. */
function inOrder(delayMs: () => number): (step: () => unknown) => void {
  let last: Promise<unknown> = Promise.resolve();
  return (step) => {
    const due = delayMs() > 0 ? sleep(delayMs(), undefined, { ref: false }) : undefined;
    last = Promise.all([last, due]).then(step);
  };
}
