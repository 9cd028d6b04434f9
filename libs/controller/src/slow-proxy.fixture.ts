import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { plane } from './operator.fixture.ts';

/**
 * Stands before the real API server, and slows lists and watches. A list waits for `beforeList(url)`.
 * Each piece of a watch waits for `beforeEvent(url)`, and for the pieces before it.
 */
export async function startSlowProxy({ beforeList, beforeEvent } = {}) {
  const agent = new https.Agent({ ca: plane.ca, keepAlive: true });
  let lagging;
  const server = http.createServer(async (request, response) => {
    // A client sends no token over plain HTTP, so the server's URL has it as its path.
    const [, token, target] = /^\/([^/]+)(.*)$/.exec(request.url);
    const { method } = request;
    const headers = { ...request.headers, authorization: `Bearer ${token}` };
    const url = new URL(target, plane.url);
    // The cache's own lists. One that stands in for a cached `get` has a field selector.
    if (url.searchParams.has('limit') && !url.searchParams.get('fieldSelector'))
      await beforeList?.(url);
    const upstream = https.request(url, { method, headers, agent }, (answer) => {
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      let sent = Promise.resolve();
      answer.on('data', (chunk) => {
        const isWatch = url.searchParams.has('watch');
        const due =
          isWatch && (lagging?.resource.test(url.pathname) ? lagging.promise : beforeEvent?.(url));
        sent = Promise.all([sent, due]).then(() => response.write(chunk));
      });
      answer.on('error', () => undefined).on('close', () => sent.then(() => response.end()));
    });
    request.pipe(upstream.on('error', () => response.destroy()));
    response.on('close', () => response.writableEnded || upstream.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    server: `http://127.0.0.1:${server.address().port}`,
    /** Until `catchUp`, the watches whose paths match deliver nothing. All else works. */
    lag: (resource = /./) => void (lagging = { ...Promise.withResolvers(), resource }),
    catchUp() {
      lagging.resolve();
      lagging = undefined;
    },
    async [Symbol.asyncDispose]() {
      server.close().closeAllConnections();
      agent.destroy();
    },
  };
}
