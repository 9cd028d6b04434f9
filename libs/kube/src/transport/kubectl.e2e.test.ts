import 'reflect-metadata';
import { KeyObject } from 'node:crypto';
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import http from 'node:http';
import net from 'node:net';
import path from 'node:path';
import * as x509 from '@peculiar/x509';
import { createLogger, createTelemetry } from 'coppice/telemetry';
import {
  findProgram,
  run,
  startControlPlane,
  startFaultProxy,
  tempDir,
  until,
} from 'coppice/testing';
import { afterAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { stringify } from 'yaml';
import { z } from 'zod';
import { ConfigMap, crdOf, defineKind, KubeClient } from '../index.ts';
import { loadKubeconfig } from './kubeconfig.ts';
import { Transport } from './transport.ts';

const stack = new AsyncDisposableStack();
afterAll(() => stack.disposeAsync());
const dir = stack.use(await tempDir()).path;
async function file(name, content) {
  await writeFile(path.join(dir, name), content);
  return path.join(dir, name);
}

async function issue(name, extension, issuer?) {
  const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const keys = await crypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);
  const certificate = await x509.X509CertificateGenerator.create({
    subject: `CN=${name}`,
    issuer: `CN=${issuer?.name ?? name}`,
    publicKey: keys.publicKey,
    signingKey: (issuer?.keys ?? keys).privateKey,
    signingAlgorithm: algorithm,
    extensions: [extension],
  });
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' });
  const cert = `${certificate.toString()}\n`;
  const files = `${await file(`${name}.crt`, cert)},${await file(`${name}.key`, key)}`;
  return { name, keys, cert, key, files };
}
const isCa = new x509.BasicConstraintsExtension(true, undefined, true);
const root = await issue('root', isCa);
const intermediate = await issue('intermediate', isCa, root);
const localhost = new x509.SubjectAlternativeNameExtension([{ type: 'dns', value: 'localhost' }]);
const serving = await issue('serving', localhost, intermediate);
const certified = await issue('certified', new x509.BasicConstraintsExtension(false), root);
await issue('sibling', isCa, root);

const apiServerArgs = [
  `--client-ca-file=${path.join(dir, 'root.crt')}`,
  `--tls-sni-cert-key=${serving.files}`,
  '--goaway-chance=0.02',
];
const plane = stack.use(await startControlPlane({ apiServerArgs, audit: false }));
const robot = await plane.serviceAccount('default', 'robot');
await file('plane.crt', plane.ca);
await file('robot.token', `${robot.token}\r\n`);

let tunnels = 0;
const proxy = http.createServer().on('connect', (_request, socket) => {
  tunnels++;
  const upstream = net.connect(plane.port, '127.0.0.1');
  for (const side of [socket, upstream]) side.on('error', () => undefined);
  socket.write('HTTP/1.1 200 OK\r\n\r\n');
  socket.pipe(upstream).pipe(socket);
});
await once(proxy.listen(0, '127.0.0.1'), 'listening');
stack.defer(() => void proxy.close());

const { token } = plane;
const authority = btoa(plane.ca);
function config(user: object = { token }, cluster = {}) {
  return stringify(
    {
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': 'it',
      contexts: [{ name: 'it', context: { cluster: 'it', user: 'it' } }],
      clusters: [
        {
          name: 'it',
          cluster: { server: plane.url, 'certificate-authority-data': authority, ...cluster },
        },
      ],
      users: [{ name: 'it', user }],
    },
    { lineWidth: 0 },
  );
}
const clean = config();
const withCluster = (cluster) => config({ token }, cluster);
const withAuthority = (data) => withCluster({ 'certificate-authority-data': data });
const trusting = (name, more = {}) =>
  withCluster({ 'certificate-authority-data': null, 'certificate-authority': name, ...more });
const utf16 = (text) => Buffer.from(`\uFEFF${text.replaceAll('\n', '\r\n')}`, 'utf16le');
const byCertificate = { 'client-certificate': 'certified.crt', 'client-key': 'certified.key' };

const beta = 'client.authentication.k8s.io/v1beta1';
const answer = (status) => JSON.stringify({ apiVersion: beta, kind: 'ExecCredential', status });
const plugin = (status, more = {}) => ({
  exec: {
    apiVersion: beta,
    command: 'printenv',
    args: ['ANSWER'],
    env: [{ name: 'ANSWER', value: answer(status) }],
    ...more,
  },
});

const review = {
  method: 'POST',
  path: '/apis/authentication.k8s.io/v1/selfsubjectreviews',
  body: {},
};

/** Who kubectl and the client each turn out to be, or why not. */
async function identities(content, { env = {}, overrides = {} } = {}) {
  const kubeconfig = await file(crypto.randomUUID(), content);
  const names = { asGroups: 'as-group', asUid: 'as-uid' };
  const flags = Object.entries(overrides).map(([name, it]) => `--${names[name] ?? name}=${it}`);
  const args = ['auth', 'whoami', '-o=json', `--kubeconfig=${kubeconfig}`, ...flags];
  const asKubectl = async () =>
    JSON.parse(await run(await findProgram('kubectl'), args, { env: { HOME: dir, ...env } }));
  const asClient = async () => {
    await using client = await KubeClient.connect({ kubeconfig, env, overrides });
    return await client.request(review);
  };
  const [kubectl, client] = await Promise.all(
    [asKubectl(), asClient()].map((it) => it.then(({ status }) => status.userInfo, String)),
  );
  return { kubectl, client };
}

describe('the client is who kubectl is', () => {
  test.for([
    ['a clean file', clean, 'admin'],
    ['UTF-8 with a mark and CRLF', `\uFEFF${clean.replaceAll('\n', '\r\n')}`, 'admin'],
    ['UTF-16 from PowerShell', utf16(clean), 'admin'],
    ['big-endian UTF-16', utf16(clean).swap16(), 'admin'],
    ['a repeated key', `${clean}      token: ${robot.token}\n`, robot.username],
    ['two files joined into one', config({ token: robot.token }) + clean, 'admin'],
    ['a second document', `${clean}---\n${config({ token: robot.token })}`, 'admin'],
    ['no apiVersion or kind', clean.replace(/^.*\n.*\n/, ''), 'admin'],
    ['unknown fields', `${config({ token, Token: 'x', colour: 1 })}more: [1]\n`, 'admin'],
    ['a merge key', `x: &x {as: ann}\n${clean}      <<: *x\n`, 'ann'],
    ['a date as a name', clean.replaceAll(': it', ': 2024-01-31'), 'admin'],
    ['e1 as a name', clean.replaceAll(': it', ': e1'), 'admin'],
    ['a time as a name', clean.replaceAll(': it', ': 12:30'), 'admin'],
    [
      'yes for true',
      withAuthority(null).replace(
        'certificate-authority-data: null',
        'insecure-skip-tls-verify: yes',
      ),
      'admin',
    ],
    ['base64 in lines', withAuthority(authority.replace(/.{76}/g, '$&\n')), 'admin'],
    ['a slash after the server', withCluster({ server: `${plane.url}/` }), 'admin'],
    ['an address as the TLS name', withCluster({ 'tls-server-name': '127.0.0.1' }), 'admin'],
    ['a relative CA file', trusting('plane.crt'), 'admin'],
    [
      'an intermediate CA',
      trusting('intermediate.crt', { 'tls-server-name': 'localhost' }),
      'admin',
    ],
    ['a token and a token file', config({ token, tokenFile: 'robot.token' }), robot.username],
    ['a token and a missing token file', config({ token, tokenFile: 'none' }), 'admin'],
    ['a certificate and a token', config({ ...byCertificate, token }), 'certified'],
    ['a key with no certificate', config({ token, 'client-key': 'certified.key' }), 'admin'],
    [
      'every field of impersonation',
      config({
        token,
        as: 'Zoë 李',
        'as-uid': 'u-1',
        'as-groups': ['b, c', 'équipe'],
        'as-user-extra': { 'example.com/Scopes': ['read', 'write'], 'a (100%) é': ['z'], none: [] },
      }),
      'Zoë 李',
    ],
    ["a plugin's token", config(plugin({ token: robot.token })), robot.username],
    [
      "a plugin's certificate",
      config(plugin({ clientCertificateData: certified.cert, clientKeyData: certified.key })),
      'certified',
    ],
    ['a token and a failing plugin', config({ token, ...plugin({}) }), 'admin'],
    [
      'a certificate and a failing plugin',
      config({ ...byCertificate, ...plugin({}) }),
      'certified',
    ],
    [
      'an OIDC token',
      config({
        'auth-provider': {
          name: 'oidc',
          config: { 'id-token': robot.token, 'client-id': 'it', 'idp-issuer-url': plane.url },
        },
      }),
      robot.username,
    ],
  ])('with %s', async ([, content, username]) => {
    const { kubectl, client } = await identities(content);
    expect(kubectl).toMatchObject({ username });
    expect(client).toEqual(kubectl);
  });

  const impersonating = config({ token, as: 'ann', 'as-groups': ['a'] });
  test.for([
    ['--token over a token', config({ token: robot.token }), { token }, 'admin'],
    [
      '--token beside a token file',
      config({ tokenFile: 'robot.token' }),
      { token },
      robot.username,
    ],
    ['--token beside a certificate', config(byCertificate), { token }, 'certified'],
    ['--token beside impersonation', impersonating, { token }, 'ann'],
    ['--token for a missing user', clean.replace('user: it', 'user: gone'), { token }, 'admin'],
    ['--as and --as-uid beside groups', impersonating, { as: 'bob', asUid: '7' }, 'bob'],
    ['--as-group alone', impersonating, { asGroups: ['b'] }, 'ann'],
    ['--server', withCluster({ 'tls-server-name': 'other' }), { server: plane.url }, 'admin'],
    [
      '--cluster and --user, and no context',
      clean.replace('current-context: it', ''),
      { cluster: 'it', user: 'it' },
      'admin',
    ],
  ])('with %s', async ([, content, overrides, username]) => {
    const { kubectl, client } = await identities(content, { overrides });
    expect(kubectl).toMatchObject({ username });
    expect(client).toEqual(kubectl);
  });

  test('through HTTPS_PROXY, which is not used for loopback', async () => {
    const env = { HTTPS_PROXY: `127.0.0.1:${proxy.address().port}`, NO_PROXY: '.api.invalid' };
    const direct = await identities(clean, { env });
    expect([direct.kubectl.username, direct.client.username, tunnels]).toEqual([
      'admin',
      'admin',
      0,
    ]);
    const behind = withCluster({ server: 'https://api.invalid', 'tls-server-name': 'kubernetes' });
    expect(await identities(behind, { env })).toEqual(direct);
  });

  test('over plain HTTP, where neither sends its token', async () => {
    await using server = http.createServer(({ headers }, response) => {
      const userInfo = { username: headers['impersonate-user'], uid: headers.authorization };
      const type = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };
      response.setHeader('content-type', 'application/json');
      response.end(JSON.stringify({ ...type, status: { userInfo } }));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const content = config({ token, as: 'ann' }, { server: `127.0.0.1:${server.address().port}` });
    const userInfo = { username: 'ann' };
    expect(await identities(content)).toEqual({ kubectl: userInfo, client: userInfo });
  });
});

test.for([
  [
    'base64 cut short',
    withAuthority(authority.slice(1)),
    'authority-data"]: it is not valid base64',
  ],
  ['a space in base64', withAuthority(authority.replace(/.{76}/, '$& ')), 'not valid base64'],
  ['PEM for base64', withAuthority(plane.ca), 'not valid base64'],
  ['base64 twice', withAuthority(btoa(authority)), 'certificate-authority-data is not PEM'],
  [
    'bad base64 in an unused user',
    `${clean}  - {name: other, user: {client-key-data: REDACTED!}}\n`,
    'users[1].user["client-key-data"]',
  ],
  ['a repeated name', `${clean}  - {name: it, user: {}}\n`, 'users: two are named "it"'],
  ['a number as a name', clean.replaceAll(': it', ': 007'), 'put it in quotes'],
  ['no as a name', clean.replaceAll(': it', ': no'), 'put it in quotes'],
  ['a tab', clean.replace('  - name', '\t- name'), 'at line 5'],
  ['another kind', clean.replace('kind: Config', 'kind: Secret'), 'kind: it must be "Config"'],
  ['UTF-16 with no mark', Buffer.from(clean, 'utf16le'), 'cannot read the kubeconfig'],
  ['a missing context', clean.replace('context: it', 'context: gone'), 'no context "gone"'],
  ['a missing user', clean.replace('user: it', 'user: gone'), 'no user "gone"'],
  ['two CAs', withCluster({ 'certificate-authority': 'plane.crt' }), 'has both certificate-'],
  ['a CA and no check', withCluster({ 'insecure-skip-tls-verify': true }), 'insecure-skip'],
  ['a missing CA file', trusting('none'), 'certificate-authority: ENOENT'],
  ['a sibling CA', trusting('sibling.crt', { 'tls-server-name': 'localhost' }), 'certificate'],
  ['a bad proxy-url', withCluster({ 'proxy-url': 'ftp://127.0.0.1' }), 'proxy-url is not'],
  ['a token and a username', config({ token, username: 'ann' }), 'both a token and a username'],
  ['no key', config({ token, 'client-certificate': 'certified.crt' }), 'neither client-key'],
  ['two keys', config({ ...byCertificate, 'client-key-data': 'AAAA' }), 'both client-key and'],
  ['groups and no user', config({ token, 'as-groups': ['a'] }), 'no "as"'],
  ['a uid and no user', config({ token, 'as-uid': 'a' }), 'no "as"'],
  ['a removed provider', config({ 'auth-provider': { name: 'gcp' } }), 'auth-provider "gcp"'],
  ['a plugin with no version', config(plugin({ token }, { apiVersion: null })), 'exec.apiVersion'],
  [
    'a v1 plugin with no mode',
    config(plugin({ token }, { apiVersion: beta.replace('beta1', '') })),
    'exec.interactiveMode',
  ],
  [
    'a plugin that answers in another version',
    config(plugin({ token }, { apiVersion: beta.replace('beta1', ''), interactiveMode: 'Never' })),
    `answered in ${beta}`,
  ],
  ['a plugin with no token', config(plugin({})), 'must give a token'],
  [
    'a missing plugin',
    config(plugin({}, { command: 'no-such-plugin', installHint: 'Ask for it.' })),
    '"no-such-plugin" is not installed: Ask for it.',
  ],
])('like kubectl, the client refuses %s, and names the cause', async ([, content, cause]) => {
  const { kubectl, client } = await identities(content);
  expect(kubectl).toEqual(expect.stringContaining('kubectl failed'));
  expect(client).toEqual(expect.stringContaining(cause));
  expect(client).not.toContain(token);
});

test("a pod's CA may be an intermediate", async () => {
  await Promise.all([file('ca.crt', intermediate.cert), file('token', token)]);
  await file('namespace', 'default');
  const env = { KUBERNETES_SERVICE_HOST: 'localhost', KUBERNETES_SERVICE_PORT: `${plane.port}` };
  const options = { env, userAgent: 'pod', telemetry: createTelemetry() };
  const transport = new Transport(await loadKubeconfig({ env }, dir), options);
  onTestFinished(() => transport.close());
  const { status } = await transport.send({ ...review, action: 'review', signals: [] });
  expect(status.userInfo.username).toBe('admin');
});

test("a plugin's sign-in code is shown while the plugin waits", async () => {
  const write = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  const script = 'echo "Enter ABCD" >&2; until [ -e "$0" ]; do sleep 0.05; done; printenv ANSWER';
  const args = ['-c', script, path.join(dir, 'signed-in')];
  const user = plugin({ token }, { command: 'sh', args, interactiveMode: 'Never' });
  await using client = await KubeClient.connect({ kubeconfig: await file('code', config(user)) });
  const reviewing = client.request(review);
  await expect.poll(() => write.mock.calls.join()).toContain('Enter ABCD');
  await file('signed-in', '');
  expect((await reviewing).status.userInfo.username).toBe('admin');
});

test('a write with 140 warnings succeeds, and each is logged once', async () => {
  const names = { group: 'warnings.test', version: 'v1', kind: 'Note', plural: 'notes' };
  const Note = defineKind({ ...names, spec: z.object({}) });
  await plane.client.create(crdOf(Note));
  await until('the CRD', () => plane.client.list(Note).catch(() => false));
  const warnings = [];
  const log = createLogger({
    destination: { write: (it) => warnings.push(JSON.parse(it).warning) },
  });
  await using client = await KubeClient.connect({
    kubeconfig: plane.kubeconfig,
    telemetry: { log },
  });
  const fields = Array.from({ length: 140 }, (_, n) => `é, ${n}`);
  const spec = Object.fromEntries(fields.map((field) => [field, 1]));
  const { apiVersion, kind } = Note;
  for (const name of ['first', 'second']) {
    const note = { apiVersion, kind, metadata: { namespace: 'default', name }, spec };
    await client.create(note, { fieldValidation: 'Warn' });
  }
  expect(warnings.sort()).toEqual(fields.map((field) => `unknown field "spec.${field}"`).sort());
});

test('after a graceful GOAWAY a watch goes on, and is still given up if it falls silent', async () => {
  await using relay = await startFaultProxy(plane);
  const kubeconfig = plane.kubeconfigFor({ server: `https://127.0.0.1:${relay.port}` });
  const silenceMs = 4000;
  await using client = await KubeClient.connect({ kubeconfig, silenceMs });
  const select = { namespace: await plane.createNamespace(), labelSelector: 'seen' };
  const { resourceVersion } = await client.list(ConfigMap, select);
  const opened = Promise.withResolvers();
  const request = { ...select, resourceVersion, onOpen: opened.resolve };
  const events = client.watch(ConfigMap, request)[Symbol.asyncIterator]();
  let next = events.next();
  await opened.promise;
  // Lists share the watch's connection, until one of them draws the GOAWAY.
  const { accepted } = relay;
  while (relay.accepted === accepted) await client.list(ConfigMap, select);

  const metadata = { namespace: select.namespace, generateName: 'a', labels: { seen: '' } };
  for (const start = performance.now(); performance.now() - start < silenceMs * 1.5;) {
    await plane.client.create({ ...ConfigMap, metadata });
    expect((await next).value.type).toBe('ADDED');
    next = events.next();
    await new Promise((resolve) => setTimeout(resolve, 250));
  }
  relay.swallow();
  await expect(next).rejects.toThrow('went silent');
});
