import { once } from 'node:events';
import { createServer } from 'node:http';
import { createTelemetry } from 'coppice/telemetry';
import { expect, test } from 'vitest';
import { ApiError, ConnectionError } from '../errors.ts';
import { retryDelayMs } from './retry.ts';
import { Transport } from './transport.ts';

/** A stand-in, since a real server cannot be made to throttle or fail at will. */
async function scripted(answers, options = {}) {
  const requests = [];
  const server = createServer((request, response) => {
    requests.push(request.url);
    answers.shift()(response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const waits = [];
  const after = (ms, callback) => {
    const isWait = ms < 10_000 && ms !== options.requestTimeoutMs;
    if (isWait) waits.push(ms);
    return clearTimeout.bind(null, setTimeout(callback, isWait ? 0 : ms));
  };
  const telemetry = createTelemetry({ clock: { now: () => performance.now(), after } });
  const target = {
    server: `http://127.0.0.1:${server.address().port}/prefix/`,
    cluster: {},
    user: {},
  };
  const transport = new Transport(target, { ...options, userAgent: 'test', telemetry });
  return {
    requests,
    waits,
    telemetry,
    send: (call) =>
      transport.send({ action: 'test', method: 'POST', path: '/x', signals: [], ...call }),
    async [Symbol.asyncDispose]() {
      transport.close();
      server.closeAllConnections();
      await server[Symbol.asyncDispose]();
    },
  };
}
const answer =
  (status, headers = {}) =>
  (response) =>
    response.writeHead(status, headers).end('text');
const hangUp = (response) => response.destroy();

test('a request is sent again after the time in Retry-After, and each try is counted', async () => {
  await using server = await scripted([answer(429, { 'retry-after': '2' }), answer(200)]);
  expect(await server.send()).toBe('text');
  expect(server.requests).toEqual(['/prefix/x', '/prefix/x']);
  expect(server.waits[0]).toBeGreaterThanOrEqual(2000);
  expect(await server.telemetry.metrics.text()).toMatch(
    /rest_client_requests_total\{code="429",method="POST",.*\} 1/,
  );
});

test('a write is checked again before its retry', async () => {
  await using server = await scripted([answer(429, { 'retry-after': '1' })]);
  const beforeSend = () => {
    if (server.requests.length > 0) throw new Error('too late');
  };
  await expect(server.send({ beforeSend })).rejects.toThrow('too late');
  expect(server.requests).toHaveLength(1);
});

test('a lost read is sent again, and a lost or failed write is not', async () => {
  await using server = await scripted([hangUp, answer(200), hangUp, answer(500)]);
  expect(await server.send({ method: 'GET' })).toBe('text');
  await expect(server.send()).rejects.toThrow(ConnectionError);
  await expect(server.send()).rejects.toThrow(ApiError);
  expect(server.requests).toHaveLength(4);
});

test('an answer that stalls half way times out', async () => {
  await using server = await scripted([(response) => response.write('{')], {
    requestTimeoutMs: 300,
  });
  await expect(server.send()).rejects.toThrow('cannot test: timed out after 300 ms');
});

test.each([
  [429, '1', 8],
  [429, '3600', 1],
  [503, undefined, 1],
  [403, '1', 1],
])('status %i with Retry-After %s is given up on attempt %i', (status, header, attempt) => {
  expect(retryDelayMs(status, header, attempt)).toBeUndefined();
});
