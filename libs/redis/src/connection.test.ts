import 'reflect-metadata';
import { writeFile } from 'node:fs/promises';
import path from 'node:path';
import * as x509 from '@peculiar/x509';
import { createLogger, createTelemetry } from 'coppice/telemetry';
import { freePort, startFaultProxy, startValkey, tempDir } from 'coppice/testing';
import { describe, test } from 'vitest';
import { connectRedis } from './index.ts';

function connect(url: string) {
  const lines: string[] = [];
  const log = createLogger({ level: 'debug', destination: { write: (line) => lines.push(line) } });
  const telemetry = createTelemetry({ log });
  return Object.assign(connectRedis(url, { telemetry }), {
    logged: () => lines.join(''),
    scrape: () => telemetry.metrics.text(),
  });
}

/** A self-signed certificate for 127.0.0.1, which both ends present, and servers that demand it. */
async function startTls() {
  const stack = new AsyncDisposableStack();
  const dir = stack.use(await tempDir()).path;
  const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const keys = await crypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: 'CN=test',
    keys,
    signingAlgorithm: algorithm,
    extensions: [new x509.SubjectAlternativeNameExtension([{ type: 'ip', value: '127.0.0.1' }])],
  });
  const [cert, key] = ['tls.crt', 'tls.key'].map((name) => path.join(dir, name));
  await writeFile(cert, certificate.toString('pem'));
  const pkcs8 = await crypto.subtle.exportKey('pkcs8', keys.privateKey);
  await writeFile(key, x509.PemConverter.encode(pkcs8, 'PRIVATE KEY'));
  return {
    query: `ca=${cert}&cert=${cert}&key=${key}`,
    async serve(more = '', args: string[] = []) {
      const port = await freePort();
      const config = `port 0\ntls-port ${port}\ntls-cert-file ${cert}\ntls-key-file ${key}
        tls-ca-cert-file ${cert}\ntls-replication yes\ntls-cluster yes\n${more}`;
      stack.use(await startValkey({ port, config, args }));
      return port;
    },
    [Symbol.asyncDispose]: () => stack.disposeAsync(),
  };
}

describe.concurrent('TLS', () => {
  test('a server is reached with its authority, and refused without', async ({ expect }) => {
    await using tls = await startTls();
    const url = `rediss://:pw@127.0.0.1:${await tls.serve('requirepass pw')}`;
    await using good = connect(`${url}?${tls.query}`);
    await using untrusting = connect(url);
    await using misnamed = connect(`${url}?${tls.query}&servername=other`);
    await expect.poll(() => good.client.set('k', 'v')).toBe('OK');
    await expect.poll(() => untrusting.problem()).toMatch(/self.signed certificate/);
    await expect.poll(() => misnamed.problem()).toMatch(/does not match certificate/);
  });

  test('a primary is found through a sentinel with its own password', async ({ expect }) => {
    await using tls = await startTls();
    const primary = await tls.serve('requirepass pw');
    const port = await tls.serve(
      `requirepass other\nsentinel monitor main 127.0.0.1 ${primary} 1\nsentinel auth-pass main pw`,
      ['--sentinel'],
    );
    const url = `rediss+sentinel://:pw@127.0.0.1:${port}/main?${tls.query}&sentinelPassword=`;
    await using good = connect(`${url}other`);
    await using bad = connect(`${url}hunter2`);
    await expect.poll(() => good.client.set('k', 'v')).toBe('OK');
    await expect.poll(() => bad.problem()).toContain('WRONGPASS');
    expect(bad.logged()).not.toContain('hunter2');
  });

  test('a cluster is reached', async ({ expect }) => {
    await using tls = await startTls();
    const port = await tls.serve('cluster-enabled yes\ncluster-announce-ip 127.0.0.1');
    await using node = connect(`rediss://127.0.0.1:${port}?${tls.query}`);
    await expect.poll(() => node.problem()).toBeUndefined();
    await node.client.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16383);
    await using cluster = connect(`rediss+cluster://127.0.0.1:${port}?${tls.query}`);
    await expect.poll(() => cluster.client.set('k', 'v')).toBe('OK');
  });
});

describe.concurrent('faults', () => {
  test('a wrong password is reported once, and never logged', async ({ expect }) => {
    await using valkey = await startValkey({ config: 'requirepass right' });
    await using proxy = await startFaultProxy(valkey);
    await using redis = connect(`redis://:hunter2@127.0.0.1:${proxy.port}`);
    await expect.poll(() => proxy.accepted).toBeGreaterThan(3);
    expect(redis.problem()).toMatch(/^cannot reach Redis at 127.0.0.1:\d+: WRONGPASS/);
    expect(redis.logged().match(/WRONGPASS/g)).toHaveLength(1);
    expect(redis.logged() + redis.problem()).not.toContain('hunter2');
    expect(await redis.scrape()).toContain('coppice_redis_up 0');
  });

  test.for([
    ['allkeys-lru', 1],
    ['noeviction', 0],
  ])('the eviction policy %s is reported as %d', async ([policy, unsafe], { expect }) => {
    await using valkey = await startValkey({ config: `maxmemory-policy ${policy}` });
    await using redis = connect(valkey.url);
    await expect.poll(redis.scrape).toContain(`\ncoppice_redis_eviction_unsafe ${unsafe}`);
    expect(redis.logged().includes('set maxmemory-policy to noeviction')).toBe(unsafe === 1);
  });

  test('dead sockets are replaced, a subscriber too', async ({ expect }) => {
    await using valkey = await startValkey();
    await using proxy = await startFaultProxy(valkey);
    await using redis = connect(`redis://127.0.0.1:${proxy.port}`);
    const subscriber = redis.duplicate();
    await subscriber.subscribe('news');
    await redis.client.ping();
    let heard = false;
    subscriber.on('message', () => (heard = true));
    proxy.swallow({ onlyOpen: true });
    await expect(redis.client.incr('n')).rejects.toThrow();
    await expect.poll(() => redis.client.publish('news', 'x').then(() => heard)).toBe(true);
    expect(await redis.client.get('n')).toBeNull();
  });
});
