import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { plane } from './operator.fixture.ts';

/** Stands before the real API server. After `lag`, watches deliver nothing, and all else works. */
export async function startLaggingGateway() {
  const agent = new https.Agent({ ca: plane.ca, keepAlive: true });
  let lagging = false;
  const server = http.createServer((request, response) => {
    const { url, method, headers } = request;
    const upstream = https.request(plane.url + url, { method, headers, agent }, async (answer) => {
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      answer.on(
        'data',
        (chunk) => (lagging && url.includes('watch=true')) || response.write(chunk),
      );
      answer.on('error', () => undefined).on('close', () => response.end());
    });
    request.pipe(upstream.on('error', () => response.destroy()));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    server: `http://127.0.0.1:${server.address().port}`,
    lag: () => void (lagging = true),
    async [Symbol.asyncDispose]() {
      server.close().closeAllConnections();
      agent.destroy();
    },
  };
}
