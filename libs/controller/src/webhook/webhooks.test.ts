import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { issueCertificate } from '#base';
import { ConfigMap, kindOf, type KubeClient } from 'coppice/kube';
import { createLogger, createTelemetry } from 'coppice/telemetry';
import { tempDir } from 'coppice/testing';
import { describe, expect, test } from 'vitest';
import type { Validator } from './admission.ts';
import { address, call, presented, review, writeCertificate } from './call.fixture.ts';
import { Webhooks, type WebhookOptions } from './webhooks.ts';

const path = '/validate--v1-configmap';
/** Certificates from files need no API server. */
const client = { with: () => client } as unknown as KubeClient;

async function start(validator: Validator<ConfigMap>, options: Partial<WebhookOptions> = {}) {
  const dir = await tempDir();
  const ca = await writeCertificate(dir.path);
  const telemetry = createTelemetry({ log: createLogger({ level: 'silent' }) });
  const certificates = { dir: dir.path, checkIntervalMs: 10 };
  const server = await new Webhooks({ address, certificates, ...options })
    .validate(ConfigMap, validator)
    .serve({ client, telemetry });
  return {
    server,
    ca,
    dir: dir.path,
    metrics: () => telemetry.metrics.text(),
    send: (body: unknown, more = {}) => call({ port: server.port, ca, path, ...more }, body),
    async [Symbol.asyncDispose]() {
      await server[Symbol.asyncDispose]();
      await dir[Symbol.asyncDispose]();
    },
  };
}

test('a bad call is refused with its cause, and the server carries on', async () => {
  await using hook = await start(() => undefined, { maxBodyBytes: 2000 });
  const large = JSON.stringify(review({ padding: 'x'.repeat(2000) }));
  const pod = review({ kind: { version: 'v1', kind: 'Pod' } });
  for (const [body, options, status, text] of [
    [review(), { path: '/other' }, 404, 'no webhook has this path'],
    [review(), { method: 'PUT' }, 405, 'only POST'],
    [review(), { headers: { 'content-type': 'text/plain' } }, 415, 'application/json'],
    [large, {}, 413, 'limit of 2000 bytes'],
    [large, { headers: { 'content-length': large.length } }, 413, 'limit of 2000 bytes'],
    ['{', {}, 400, 'not JSON'],
    [review({ object: null }), {}, 400, 'not a v1 AdmissionReview: request.object'],
    [pod, {}, 400, 'for v1/ConfigMap, not for v1/Pod'],
    [review(), { path: `${path}?timeout=10s` }, 200, '"allowed":true'],
  ] as const) {
    expect(await hook.send(body, options)).toEqual({ status, text: expect.stringContaining(text) });
  }
  const metrics = await hook.metrics();
  expect(metrics).toContain(
    `controller_runtime_webhook_requests_total{webhook="${path}",code="413"} 2`,
  );
  expect(metrics).toContain(
    `controller_runtime_webhook_latency_seconds_count{webhook="${path}"} 8`,
  );
  expect(metrics).not.toContain('/other');
});

test('an object too deep to work on is denied, which no failure policy can turn into a yes', async () => {
  await using hook = await start(() => undefined);
  const object = {
    ...ConfigMap,
    metadata: { name: 'c' },
    deep: JSON.parse('['.repeat(600) + ']'.repeat(600)),
  };
  expect((await hook.send(review({ object }))).text).toMatch(
    /"allowed":false.*nested more than 500/,
  );
  const update = review({ operation: 'UPDATE', object, oldObject: object });
  expect((await hook.send(update)).text).toContain('"allowed":true');
});

test('a handler that overruns is aborted and answered for', async () => {
  let signal: AbortSignal | undefined;
  await using hook = await start((request) => new Promise(() => (signal = request.signal)), {
    timeoutMs: 100,
  });
  expect(await hook.send(review())).toMatchObject({ status: 504 });
  await expect.poll(() => signal?.aborted).toBe(true);
});

test('a handler is aborted when its caller leaves', async () => {
  const started = Promise.withResolvers<AbortSignal>();
  await using hook = await start(({ signal }) => new Promise(() => started.resolve(signal)));
  const caller = new AbortController();
  const sent = hook.send(review(), { signal: caller.signal });
  const signal = await started.promise;
  expect(await hook.metrics()).toContain(`requests_in_flight{webhook="${path}"} 1`);
  caller.abort();
  await expect(sent).rejects.toThrow('aborted');
  await expect.poll(hook.metrics).toContain(`requests_in_flight{webhook="${path}"} 0`);
  expect(signal.aborted).toBe(true);
});

test('closing refuses new connections and lets a call in progress finish', async () => {
  const [started, release] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
  await using hook = await start(() => (started.resolve(), release.promise));
  const sent = hook.send(review());
  await started.promise;
  const closed = hook.server[Symbol.asyncDispose]();
  await expect(hook.send(review())).rejects.toThrow('ECONNREFUSED');
  release.resolve();
  expect(await sent).toMatchObject({ status: 200 });
  await closed;
});

test('certificate files are reloaded, but not while only one of them is new', async () => {
  await using hook = await start(() => undefined);
  const next = await issueCertificate([address.host], 3_600_000);
  await writeFile(join(hook.dir, 'tls.crt'), next.cert);
  await expect.poll(hook.metrics).toMatch(/^certwatcher_read_certificate_errors_total [1-9]/m);
  expect(await presented(hook.server.port)).toBe(hook.ca);
  await writeFile(join(hook.dir, 'tls.key'), next.key);
  await expect.poll(() => presented(hook.server.port)).toBe(next.cert);
  expect(await hook.send(review(), { ca: next.cert })).toMatchObject({ status: 200 });
});

test('certificate files can have other names', async () => {
  await using dir = await tempDir();
  const { cert, key } = await issueCertificate([address.host], 3_600_000);
  await writeFile(join(dir.path, 'server.pem'), cert);
  await writeFile(join(dir.path, 'server-key.pem'), key);
  const certificates = { dir: dir.path, certName: 'server.pem', keyName: 'server-key.pem' };
  await using hook = await start(() => undefined, { certificates });
  expect(await presented(hook.server.port)).toBe(cert);
});

test('with no certificate, serve gives up and names the place', async () => {
  await using dir = await tempDir();
  let now = 0;
  const clock = {
    now: () => now,
    after: (ms: number, callback: () => void) => (
      (now += ms),
      setImmediate(callback),
      () => undefined
    ),
  };
  const telemetry = { clock, log: createLogger({ level: 'silent' }) };
  const serving = new Webhooks({ address, certificates: { dir: dir.path } }).serve({
    client,
    telemetry,
  });
  await expect(serving).rejects.toThrow(`no webhook certificate in ${dir.path}: ENOENT`);
});

describe('a mistake in the set-up is refused at once', () => {
  const issued = { secret: 's', inject: {} };
  const make = (options = {}) => new Webhooks({ certificates: { dir: '.' }, ...options });
  const [v1, v2, v3] = [kindOf('a.b/v1', 'K'), kindOf('a.b/v2', 'K'), kindOf('a.b/v3', 'K')];
  const same = { toHub: () => ({}), fromHub: () => ({}) };
  const allow = () => undefined;

  test.each([
    ['the webhook address', () => make({ address: 'https://x' })],
    ['maxBodyBytes is NaN', () => make({ maxBodyBytes: NaN })],
    ['"service" or "hosts"', () => make({ certificates: issued })],
    ['"a:443" is not a DNS name', () => make({ certificates: { ...issued, hosts: ['a:443'] } })],
    ['time to rotate', () => make({ certificates: { ...issued, service: 's', validityMs: 1 } })],
    ['on /a already', () => make().validate('/a', allow).mutate('/a', allow)],
    ['not a webhook path', () => make().validate(ConfigMap, allow, { path: 'a?b' })],
    ['two versions of one kind', () => make().convert(v1, kindOf('a.b/v2', 'L'), same)],
    ['the hub of this kind is a.b/v1', () => make().convert(v1, v2, same).convert(v2, v3, same)],
  ])('%s', (message, mistake) => {
    expect(mistake).toThrow(message);
  });
});
