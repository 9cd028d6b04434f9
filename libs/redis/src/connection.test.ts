import 'reflect-metadata';
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import net from 'node:net';
import path from 'node:path';
import * as x509 from '@peculiar/x509';
import { createLogger, createTelemetry } from 'coppice/telemetry';
import { freePort, startFaultProxy, startValkey, tempDir } from 'coppice/testing';
import { describe, test } from 'vitest';
import { connectRedis, evictionPolicyOf } from './index.ts';

function connect(url: string) {
  const lines: string[] = [];
  const log = createLogger({ level: 'debug', destination: { write: (line) => lines.push(line) } });
  const telemetry = createTelemetry({ log });
  return Object.assign(connectRedis(url, { telemetry }), {
    logged: () => lines.join(''),
    scrape: () => telemetry.metrics.text(),
  });
}

/** Listens on loopback, and has `join` pass each connection on to the port that `target` gives. */
async function startRelay(stack: AsyncDisposableStack, target: () => number, join) {
  const relay = net.createServer((client) => {
    const server = net.connect(target(), '127.0.0.1');
    client.on('error', () => undefined).on('close', () => server.destroy());
    server.on('error', () => undefined).on('close', () => client.destroy());
    join(client, server);
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  stack.defer(() => void relay.close());
  return relay.address().port;
}

const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };

async function issue(subject: string, extension: x509.Extension, issuer?) {
  const keys = await crypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);
  const certificate = await x509.X509CertificateGenerator.create({
    subject,
    issuer: issuer?.certificate.subject ?? subject,
    publicKey: keys.publicKey,
    signingKey: (issuer?.keys ?? keys).privateKey,
    signingAlgorithm: algorithm,
    extensions: [extension],
  });
  return { keys, certificate };
}

/**
 * A certificate for loopback, which both ends present, and servers that demand it. Clients are given
 * only the intermediate authority that signed it.
 */
async function startTls() {
  const stack = new AsyncDisposableStack();
  const dir = stack.use(await tempDir()).path;
  const authority = new x509.BasicConstraintsExtension(true);
  const names = new x509.SubjectAlternativeNameExtension([
    { type: 'ip', value: '127.0.0.1' },
    { type: 'dns', value: 'localhost' },
  ]);
  const root = await issue('CN=root', authority);
  const intermediate = await issue('CN=intermediate', authority, root);
  const leaf = await issue('CN=test', names, intermediate);
  const save = async (name: string, text: string) => {
    await writeFile(path.join(dir, name), text);
    return path.join(dir, name);
  };
  const pem = (...chain) => chain.map((it) => it.certificate.toString('pem')).join('\n');
  const pkcs8 = await crypto.subtle.exportKey('pkcs8', leaf.keys.privateKey);
  const ca = await save('ca.crt', pem(intermediate));
  const chain = await save('chain.crt', pem(intermediate, root));
  const cert = await save('tls.crt', pem(leaf));
  const key = await save('tls.key', x509.PemConverter.encode(pkcs8, 'PRIVATE KEY'));
  return {
    query: `ca=${ca}&cert=${cert}&key=${key}`,
    /** Like an endpoint that routes by name, it drops a client whose hello does not say localhost. */
    routeByName(target: () => number) {
      return startRelay(stack, target, (client, server) => {
        client.once('data', (hello) => hello.includes('localhost') || client.destroy());
        client.pipe(server).pipe(client);
      });
    },
    async serve(more = '', args: string[] = []) {
      const port = await freePort();
      const config = `port 0\ntls-port ${port}\ntls-cert-file ${cert}\ntls-key-file ${key}
        tls-ca-cert-file ${chain}\ntls-replication yes\ntls-cluster yes\n${more}`;
      stack.use(await startValkey({ port, config, args }));
      return port;
    },
    [Symbol.asyncDispose]: () => stack.disposeAsync(),
  };
}

describe.concurrent('TLS', () => {
  test('a server is reached with its intermediate authority, and refused without', async ({
    expect,
  }) => {
    await using tls = await startTls();
    const url = `rediss://:pw@127.0.0.1:${await tls.serve('requirepass pw')}`;
    await using good = connect(`${url}?${tls.query}`);
    await using untrusting = connect(url);
    await using misnamed = connect(`${url}?${tls.query}&servername=other`);
    await expect.poll(() => good.client.set('k', 'v')).toBe('OK');
    await expect.poll(() => untrusting.problem()).toMatch(/self.signed certificate|unable to/);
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

describe.concurrent('SNI is sent', () => {
  test('to a server', async ({ expect }) => {
    await using tls = await startTls();
    const port = await tls.serve();
    const routed = await tls.routeByName(() => port);
    await using named = connect(`rediss://localhost:${routed}?${tls.query}`);
    await using unnamed = connect(`rediss://127.0.0.1:${routed}?${tls.query}`);
    await using given = connect(`rediss://127.0.0.1:${routed}?${tls.query}&servername=localhost`);
    await expect.poll(() => named.client.set('k', 'v')).toBe('OK');
    await expect.poll(() => given.client.set('k', 'v')).toBe('OK');
    await expect(unnamed.client.set('k', 'v')).rejects.toThrow();
  });

  test('to a sentinel, and to the primary that it names', async ({ expect }) => {
    await using tls = await startTls();
    const port = await tls.serve();
    const primary = await tls.routeByName(() => port);
    const sentinel = await tls.serve(
      `sentinel resolve-hostnames yes\nsentinel announce-hostnames yes
      sentinel monitor main localhost ${primary} 1`,
      ['--sentinel'],
    );
    const routed = await tls.routeByName(() => sentinel);
    await using redis = connect(`rediss+sentinel://localhost:${routed}/main?${tls.query}`);
    await expect.poll(() => redis.client.set('k', 'v')).toBe('OK');
  });

  test("to a cluster's nodes", async ({ expect }) => {
    await using tls = await startTls();
    const [seed, announced] = await Promise.all([1, 2].map(() => tls.routeByName(() => port)));
    const port = await tls.serve(
      `cluster-enabled yes\ncluster-announce-hostname localhost
      cluster-preferred-endpoint-type hostname\ncluster-announce-tls-port ${announced}`,
    );
    await using node = connect(`rediss://127.0.0.1:${port}?${tls.query}`);
    await expect.poll(() => node.problem()).toBeUndefined();
    await node.client.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16383);
    await using cluster = connect(`rediss+cluster://localhost:${seed}?${tls.query}`);
    await expect.poll(() => cluster.client.set('k', 'v')).toBe('OK');
    expect(cluster.client.nodes().map(({ options }) => options.port)).toEqual([announced]);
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

  test('an eviction policy that INFO hides is unknown, and not safe', async ({ expect }) => {
    await using stack = new AsyncDisposableStack();
    const valkey = stack.use(await startValkey());
    const hide = (reply: Buffer) =>
      reply.toString().replace('maxmemory_policy', 'hidden_by_vendor');
    const port = await startRelay(
      stack,
      () => valkey.port,
      (client, server) => {
        client.pipe(server).on('data', (reply) => client.write(hide(reply)));
      },
    );
    await using redis = connect(`redis://127.0.0.1:${port}`);
    await expect.poll(redis.logged).toContain('does not report its eviction policy');
    expect(await redis.scrape()).not.toContain('\ncoppice_redis_eviction_unsafe');
  });

  test.for([
    [['noeviction', 'noeviction'], 'noeviction'],
    [['noeviction', ''], 'unknown'],
    [['', 'volatile-lru'], 'volatile-lru'],
    [[], 'unknown'],
  ])('primaries with the policies %j have %s', ([policies, expected], { expect }) => {
    expect(evictionPolicyOf(policies.map((it) => `maxmemory_policy:${it}\r\n`))).toBe(expected);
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
