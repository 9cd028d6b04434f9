import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';

/**
 * Passes HTTP/1.1 on to the real API server. `intercept(url, response)` can hold a request back by
 * not resolving, or answer it, which the real server cannot be made to do for one chosen request.
 */
export async function startRelay(plane, intercept = () => undefined) {
  const agent = new https.Agent({ ca: plane.ca, keepAlive: true });
  const requests = [];
  const server = http.createServer(async (request, response) => {
    const url = new URL(request.url, plane.url);
    requests.push(url);
    await intercept(url, response);
    if (response.headersSent || response.destroyed) return;
    // A client sends no token over plain HTTP.
    const headers = { ...request.headers, authorization: `Bearer ${plane.token}` };
    const upstream = https.request(url, { method: request.method, headers, agent }, (answer) => {
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      answer.on('error', () => response.destroy()).pipe(response);
    });
    request.pipe(upstream.on('error', () => response.destroy()));
    response.on('close', () => response.writableEnded || upstream.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    kubeconfig: plane.kubeconfigFor({ server: `http://127.0.0.1:${server.address().port}` }),
    port: server.address().port,
    requests,
    cut: () => server.closeAllConnections(),
    async [Symbol.asyncDispose]() {
      server.close().closeAllConnections();
      agent.destroy();
    },
  };
}

export const isWatch = (url) => url.searchParams.has('watch');
export const isList = (url) => url.searchParams.has('limit');
