import 'reflect-metadata';
import { KeyObject } from 'node:crypto';
import { once } from 'node:events';
import { readFile, writeFile } from 'node:fs/promises';
import http from 'node:http';
import http2 from 'node:http2';
import https from 'node:https';
import net from 'node:net';
import path from 'node:path';
import {
  BasicConstraintsExtension,
  SubjectAlternativeNameExtension,
  X509CertificateGenerator,
} from '@peculiar/x509';
import { createTelemetry } from 'coppice/telemetry';
import { startControlPlane, startFaultProxy, tempDir, until } from 'coppice/testing';
import { afterAll, describe, test } from 'vitest';
import { ConfigMap, KubeClient, ServiceAccount } from '../index.ts';
import { loadKubeconfig } from './kubeconfig.ts';
import { Transport } from './transport.ts';

const stack = new AsyncDisposableStack();
afterAll(() => stack.disposeAsync());
const dir = stack.use(await tempDir()).path;
async function file(name, text) {
  await writeFile(path.join(dir, name), text);
  return path.join(dir, name);
}

// One self-signed certificate is a client's, that client's authority, and a proxy's.
const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const keys = await crypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);
const extensions = [
  new BasicConstraintsExtension(true),
  new SubjectAlternativeNameExtension([{ type: 'ip', value: '127.0.0.1' }]),
];
const cert = (
  await X509CertificateGenerator.createSelfSigned({
    name: 'CN=certified',
    keys,
    signingAlgorithm: algorithm,
    extensions,
  })
).toString();
const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' });
const apiServerArgs = [
  `--client-ca-file=${await file('client.crt', cert)}`,
  '--http2-max-streams-per-connection=10',
];
const plane = stack.use(await startControlPlane({ apiServerArgs }));
await file('ca.crt', plane.ca);

async function connect(user, cluster = {}) {
  const config = {
    'current-context': 'it',
    contexts: [{ name: 'it', context: { cluster: 'it', user: 'it' } }],
    clusters: [
      { name: 'it', cluster: { server: plane.url, 'certificate-authority': 'ca.crt', ...cluster } },
    ],
    users: [{ name: 'it', user }],
  };
  return stack.use(
    await KubeClient.connect({
      kubeconfig: await file(crypto.randomUUID(), JSON.stringify(config)),
    }),
  );
}

const review = {
  method: 'POST',
  path: '/apis/authentication.k8s.io/v1/selfsubjectreviews',
  body: {},
};
const whoAmI = async (client) => (await client.request(review)).status.userInfo;

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  stack.defer(() => void server.close());
  return `127.0.0.1:${server.address().port}`;
}

function splice(socket) {
  const upstream = net.connect(plane.port, '127.0.0.1');
  for (const side of [socket, upstream]) side.on('error', () => undefined);
  socket.pipe(upstream).pipe(socket);
}

/** Deletes an account and makes it anew, and waits until the server refuses its old token. */
async function rotate(name, old) {
  await plane.client.delete({ ...ServiceAccount, metadata: { namespace: 'default', name } });
  const stale = await connect({ token: old.token });
  await until('a 401', async () => (await whoAmI(stale).catch((error) => error)).status === 401);
  return plane.serviceAccount('default', name);
}

describe.concurrent('credentials', () => {
  test('a client certificate is presented', async ({ expect }) => {
    await file('client.key', key);
    expect(
      await whoAmI(
        await connect({ 'client-certificate': 'client.crt', 'client-key': 'client.key' }),
      ),
    ).toMatchObject({ username: 'certified' });
  });

  test('a user and groups are impersonated', async ({ expect }) => {
    const client = await connect({ token: plane.token, as: 'tenant', 'as-groups': ['a', 'b'] });
    expect(await whoAmI(client)).toMatchObject({
      username: 'tenant',
      groups: expect.arrayContaining(['a', 'b']),
    });
  });

  test('a server that the authority did not sign is refused', async ({ expect }) => {
    const client = await connect({ token: plane.token }, { 'certificate-authority': 'client.crt' });
    await expect(whoAmI(client)).rejects.toThrow(/certificate/);
  });

  test('the name that the server must have can be given, or its check turned off', async ({
    expect,
  }) => {
    const user = { token: plane.token };
    await whoAmI(await connect(user, { 'tls-server-name': 'kubernetes.default' }));
    await expect(whoAmI(await connect(user, { 'tls-server-name': 'other' }))).rejects.toThrow(
      /altnames/,
    );
    await whoAmI(
      await connect(user, { 'certificate-authority': '', 'insecure-skip-tls-verify': true }),
    );
  });

  test('a tokenFile is read again when its token is refused', async ({ expect }) => {
    const old = await plane.serviceAccount('default', 'filed');
    const client = await connect({
      tokenFile: path.basename(await file('filed', `${old.token}\r\n`)),
    });
    expect((await whoAmI(client)).username).toBe(old.username);
    await file('filed', (await rotate('filed', old)).token);
    expect((await whoAmI(client)).username).toBe(old.username);
  });

  test("a pod's token is followed as it rotates", async ({ expect }) => {
    const old = await plane.serviceAccount('default', 'pod');
    await Promise.all([file('token', old.token), file('namespace', 'default')]);
    const env = {
      KUBERNETES_SERVICE_HOST: '127.0.0.1',
      KUBERNETES_SERVICE_PORT: String(plane.port),
    };
    const transport = new Transport(await loadKubeconfig({ env }, dir), {
      env,
      userAgent: 'pod',
      telemetry: createTelemetry(),
    });
    stack.defer(() => transport.close());
    const client = {
      request: (call) => transport.send({ ...call, action: 'review', signals: [] }),
    };
    expect((await whoAmI(client)).username).toBe(old.username);
    await file('token', (await rotate('pod', old)).token);
    expect((await whoAmI(client)).username).toBe(old.username);
  });

  test('twenty requests start one exec plugin, and one more when its token is refused', async ({
    expect,
  }) => {
    const old = await plane.serviceAccount('default', 'plugged');
    const [token, runs] = [await file('plugged', old.token), await file('runs', '')];
    const script = `const fs = require('fs');
      fs.appendFileSync(process.argv[2], '.');
      const { apiVersion } = JSON.parse(process.env.KUBERNETES_EXEC_INFO);
      console.log(JSON.stringify({ apiVersion, status: { token: fs.readFileSync(process.argv[1], 'utf8') } }));`;
    const client = await connect({
      exec: {
        apiVersion: 'client.authentication.k8s.io/v1',
        interactiveMode: 'Never',
        command: process.execPath,
        args: ['-e', script, token, runs],
      },
    });
    const burst = () => Promise.all(Array.from({ length: 20 }, () => whoAmI(client)));
    await burst();
    expect(await readFile(runs, 'utf8')).toBe('.');
    await file('plugged', (await rotate('plugged', old)).token);
    await burst();
    expect(await readFile(runs, 'utf8')).toBe('..');
  });

  test("a failing exec plugin's complaint is passed on", async ({ expect }) => {
    const client = await connect({
      exec: {
        apiVersion: 'client.authentication.k8s.io/v1beta1',
        command: process.execPath,
        args: ['-e', 'console.error("log in first"); process.exit(1)'],
      },
    });
    await expect(whoAmI(client)).rejects.toThrow(
      /cannot get credentials for the API server: .* ended with status 1: log in first/,
    );
  });
});

describe.concurrent('connections', () => {
  test('go through an HTTP proxy, with its password, and are reused', async ({ expect }) => {
    const tunnels = [];
    const proxy = http.createServer().on('connect', (request, socket) => {
      tunnels.push([request.url, request.headers['proxy-authorization']]);
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      splice(socket);
    });
    const client = await connect(
      { token: plane.token },
      { 'proxy-url': `http://me:p%40ss@${await listen(proxy)}` },
    );
    for (let n = 0; n < 3; n++) await whoAmI(client);
    expect(tunnels).toEqual([[`127.0.0.1:${plane.port}`, `Basic ${btoa('me:p@ss')}`]]);
  });

  test('go through a SOCKS proxy', async ({ expect }) => {
    const ports = [];
    const proxy = net.createServer(async (socket) => {
      await once(socket, 'data');
      socket.write(Buffer.from([5, 0]));
      const [request] = await once(socket, 'data');
      ports.push(request.readUInt16BE(request.length - 2));
      socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
      splice(socket);
    });
    await whoAmI(
      await connect({ token: plane.token }, { 'proxy-url': `socks5://${await listen(proxy)}` }),
    );
    expect(ports).toEqual([plane.port]);
  });

  test('use HTTP/1.1, kept alive, where a gateway has nothing else', async ({ expect }) => {
    let connections = 0;
    const gateway = https
      .createServer({ cert, key }, (request, response) => {
        const { method, headers } = request;
        const forward = (answer) =>
          answer.pipe(response.writeHead(answer.statusCode, answer.headers));
        request.pipe(
          https.request(plane.url + request.url, { method, headers, ca: plane.ca }, forward),
        );
      })
      .on('secureConnection', () => connections++);
    const client = await connect(
      { token: plane.token },
      { server: `https://${await listen(gateway)}`, 'certificate-authority': 'client.crt' },
    );
    for (let n = 0; n < 10; n++) expect((await whoAmI(client)).username).toBe('admin');
    expect(connections).toBeLessThan(5);

    // A delete's options are in its body.
    const metadata = { namespace: 'default', name: 'over-http1' };
    const made = await client.create({ ...ConfigMap, metadata, data: { text: 'größer' } });
    await client.delete(made, { dryRun: true });
    const another = { ...ConfigMap, metadata: { ...metadata, uid: 'another' } };
    await expect(client.delete(another)).rejects.toMatchObject({ status: 409 });
    expect(await client.get(ConfigMap, metadata)).toEqual(made);
  });

  test('send a write again when the server refuses its stream', async ({ expect }) => {
    // The real server does this only in a race, so a stand-in does it on cue.
    let streams = 0;
    const server = http2.createSecureServer({ cert, key }).on('stream', (stream) => {
      stream.on('error', () => undefined);
      if (++streams < 3) return stream.close(http2.constants.NGHTTP2_REFUSED_STREAM);
      stream.respond({ ':status': 201 });
      return stream.end('made');
    });
    const client = await connect(
      {},
      { server: `https://${await listen(server)}`, 'certificate-authority': 'client.crt' },
    );
    expect(await client.request(review)).toBe('made');
    expect(streams).toBe(3);
  });

  test('carry 35 watches where the server allows 10 streams, and leave room for a write', async ({
    expect,
  }) => {
    await using proxy = await startFaultProxy(plane);
    const client = await connect(
      { token: plane.token },
      { server: `https://127.0.0.1:${proxy.port}` },
    );
    const select = { namespace: 'default', fieldSelector: 'metadata.name=seen' };
    const { resourceVersion } = await client.list(ConfigMap, select);
    let open = 0;
    const request = { ...select, resourceVersion, onOpen: () => open++ };
    const watch = () => client.watch(ConfigMap, request)[Symbol.asyncIterator]();
    const firsts = Array.from({ length: 35 }, () => watch().next());
    await expect.poll(() => open).toBe(35);
    expect(proxy.connections).toBe(4 + 1);
    await client.create({ ...ConfigMap, metadata: { namespace: 'default', name: 'seen' } });
    expect(proxy.accepted).toBe(5);
    expect((await Promise.all(firsts)).map(({ value }) => value.type)).toEqual(
      Array(35).fill('ADDED'),
    );
  });
});
