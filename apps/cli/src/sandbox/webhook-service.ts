import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { freePort } from 'coppice/testing';
import type { Replica } from './replica.ts';

/** Stands in for the webhook's Service: forwards each connection to a ready replica, or closes it. */
export async function serveWebhook(
  replicas: readonly Replica[],
): Promise<AsyncDisposable & { url: string }> {
  const clients = new Set<Socket>();

  async function forward(client: Socket) {
    const port = await Promise.any(
      replicas.map(async (replica) => {
        if (await replica.isReady()) return replica.webhookPort;
        throw new Error('not ready');
      }),
    );
    await pipeline(client, connect({ host: '127.0.0.1', port, noDelay: true }), client);
  }

  const server = createServer({ noDelay: true }, (client) => {
    clients.add(client);
    client.on('error', () => undefined).once('close', () => clients.delete(client));
    forward(client).catch(() => client.destroy());
  });
  const port = await freePort();
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return {
    url: `https://127.0.0.1:${port}`,
    async [Symbol.asyncDispose]() {
      for (const client of clients) client.destroy();
      await server[Symbol.asyncDispose]();
    },
  };
}
