import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { messageOf } from 'coppice/kube';
import type { Address, Logger } from 'coppice/telemetry';
import type { KeyPair } from './certificates/options.ts';

export interface HttpsServerOptions {
  address: Address;
  keyPair: KeyPair;
  timeoutMs: number;
  log: Logger;
  handle: (request: IncomingMessage, response: ServerResponse) => Promise<void>;
}

export interface HttpsServer extends AsyncDisposable {
  readonly port: number;
  /** New connections get this certificate. Open ones go on as they are. */
  setKeyPair(keyPair: KeyPair): void;
}

/** Longer than the API server's 90 s, so that it never reuses a connection as we close it. */
const keepAliveTimeout = 120_000;

/** Rejects if it cannot listen. Disposing of the server lets the calls in progress finish. */
export async function startHttpsServer(options: HttpsServerOptions): Promise<HttpsServer> {
  const { address, timeoutMs, log } = options;
  const calls = new Map<ServerResponse, Promise<unknown>>();
  const server = createServer(
    {
      ...options.keyPair,
      keepAliveTimeout,
      handshakeTimeout: 10_000,
      requestTimeout: Math.ceil(timeoutMs) + 1000,
    },
    (request, response) => {
      if (!server.listening) response.setHeader('connection', 'close');
      const closed = new Promise((resolve) => response.once('close', resolve));
      calls.set(
        response,
        Promise.all([options.handle(request, response), closed]).finally(() =>
          calls.delete(response),
        ),
      );
    },
  );
  server.on('tlsClientError', (err) => log.debug({ err }, 'TLS handshake with a caller failed'));
  try {
    await once(server.listen(address), 'listening');
  } catch (cause) {
    throw new Error(`cannot serve webhooks: ${messageOf(cause)}`, { cause });
  }
  server.on('error', (err) => log.error({ err }, 'cannot accept a webhook connection'));
  return {
    port: (server.address() as AddressInfo).port,
    setKeyPair: (keyPair) => server.setSecureContext(keyPair),
    async [Symbol.asyncDispose]() {
      server.close();
      for (const response of calls.keys()) {
        if (!response.headersSent) response.setHeader('connection', 'close');
      }
      // A caller that never reads its answer must not delay the shutdown.
      const deadline = setTimeout(() => server.closeAllConnections(), timeoutMs + 1000);
      await Promise.all(calls.values());
      clearTimeout(deadline);
      server.closeAllConnections();
    },
  };
}
