import { mkdir, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { tempDir } from 'coppice/testing';
import { afterAll, expect, test } from 'vitest';
import { loadKubeconfig } from './kubeconfig.ts';

const dir = await tempDir();
afterAll(() => dir[Symbol.asyncDispose]());

async function file(name, text) {
  await writeFile(path.join(dir.path, name), text);
  return path.join(dir.path, name);
}
const config = (name, server) => `current-context: ${name}
contexts: [{name: ${name}, context: {cluster: shared, user: ${name}, namespace: ns-${name}}}]
clusters: [{name: shared, cluster: {server: "${server}", certificate-authority: certs/ca.crt}}]
users: [{name: ${name}, user: {tokenFile: token, exec: {command: ./plugin, apiVersion: client.authentication.k8s.io/v1beta1}}}]
`;

test('several files merge as for kubectl: missing and empty ones are skipped, and the first entry wins', async () => {
  const files = [
    '/no/such/file',
    await file('empty', ''),
    await file('a', config('a', 'https://a')),
    '',
    await file('b', config('b', 'https://b')),
  ];
  const env = { KUBECONFIG: files.join(path.delimiter) };
  expect(await loadKubeconfig({ env })).toMatchObject({ server: 'https://a', namespace: 'ns-a' });
  expect(await loadKubeconfig({ env, context: 'b' })).toMatchObject({
    server: 'https://a',
    namespace: 'ns-b',
  });
});

test('overrides pick other entries, and replace the server and the token', async () => {
  const files = [
    await file('c', config('c', 'https://c')),
    await file(
      'd',
      config('d', 'https://d').replaceAll('shared', 'other').replace('token,', 'd-token,'),
    ),
  ];
  const load = (overrides) => loadKubeconfig({ kubeconfig: files.join(path.delimiter), overrides });
  expect(await load({ cluster: 'other', user: 'd', as: 'bob' })).toMatchObject({
    server: 'https://d',
    namespace: 'ns-c',
    user: { tokenFile: path.join(dir.path, 'd-token'), as: 'bob' },
  });
  const { server, user } = await load({ server: 'https://e:6443', token: 'mine' });
  expect([server, user.token]).toEqual(['https://e:6443', 'mine']);
  await expect(load({ user: 'nobody' })).rejects.toThrow('the kubeconfig has no user "nobody"');
});

test('a fault in the YAML is given by its line, which is not quoted', async () => {
  const kubeconfig = await file('tab', 'users:\n- name: a\n\tuser: {token: hush}\n');
  const complaint = await loadKubeconfig({ kubeconfig }).catch(String);
  expect(complaint).toContain('tab" at line 3: ');
  expect(complaint).not.toContain('hush');
});

test('a file from Windows is read, and its paths are relative to it', async () => {
  const kubeconfig = await file(
    'crlf',
    `\uFEFF${config('a', 'https://a:6443').replaceAll('\n', '\r\n')}`,
  );
  expect(await loadKubeconfig({ kubeconfig })).toMatchObject({
    server: 'https://a:6443',
    cluster: { 'certificate-authority': path.join(dir.path, 'certs/ca.crt') },
    user: {
      tokenFile: path.join(dir.path, 'token'),
      exec: { command: path.join(dir.path, 'plugin') },
    },
  });
});

test('a pod uses its own account, unless KUBECONFIG is set', async () => {
  await file('namespace', 'own\n');
  const env = { KUBERNETES_SERVICE_HOST: '::1', KUBERNETES_SERVICE_PORT: '443' };
  expect(await loadKubeconfig({ env }, dir.path)).toMatchObject({
    server: 'https://[::1]:443',
    namespace: 'own',
  });
  const KUBECONFIG = await file('set', config('a', 'https://a'));
  expect(await loadKubeconfig({ env: { ...env, KUBECONFIG } }, dir.path)).toMatchObject({
    server: 'https://a',
  });
});

test("kubectl's order takes the pod's account only when no file gives a server", async () => {
  await file('namespace', 'own\n');
  await mkdir(path.join(dir.path, 'home/.kube'), { recursive: true });
  const env = {
    KUBERNETES_SERVICE_HOST: 'pod',
    HOME: path.join(dir.path, 'home'),
    HTTPS_PROXY: 'proxy:3128',
  };
  const load = (more = {}) => loadKubeconfig({ env, podAccount: 'last', ...more }, dir.path);
  const pod = { server: 'https://pod:443', namespace: 'own' };
  expect(await load()).toMatchObject({ ...pod, proxy: new URL('http://proxy:3128') });
  expect(await load({ env: { ...env, KUBECONFIG: '/no/such/file' } })).toMatchObject(pod);
  await expect(load({ kubeconfig: '/no/such/file' })).rejects.toThrow('found no kubeconfig');
  // The pod's token does not go to a server that a flag names.
  expect((await load({ overrides: { server: 'https://other' } })).user).toEqual({});

  await file('home/.kube/config', config('a', 'https://a').replace('current-context: a', ''));
  expect(await load()).toMatchObject(pod);
  await file('home/.kube/config', config('a', 'https://a'));
  expect(await load()).toMatchObject({ server: 'https://a', namespace: 'ns-a' });
  expect(await load({ podAccount: 'first' })).toMatchObject({ ...pod, proxy: undefined });
  await file('home/.kube/config', config('a', 'https://a').replace(', namespace: ns-a', ''));
  expect(await load()).toMatchObject({ server: 'https://a', namespace: 'own' });
});

test('there is no default server', async () => {
  await expect(loadKubeconfig({ env: { HOME: dir.path } })).rejects.toThrow(
    /found no kubeconfig at .*\.kube.*set KUBECONFIG/,
  );
});

test.each([
  ['current-context: x', 'has no context "x"'],
  ['clusters: []', 'has no current-context'],
  ['clusters: 3', /cannot read the kubeconfig .*bad.*clusters/s],
  [config('a', ''), 'has no server'],
])('a faulty file is explained: %#', async (text, message) => {
  await expect(loadKubeconfig({ kubeconfig: await file('bad', text) })).rejects.toThrow(message);
});

test('a syntax error does not quote the token beside it', async () => {
  const kubeconfig = await file('syntax', 'users:\n- user: {token: s3cret\n  name: [');
  const error = await loadKubeconfig({ kubeconfig }).catch((it) => it);
  expect(error.message).toContain('cannot read the kubeconfig');
  expect(error.message).not.toContain('s3cret');
});
