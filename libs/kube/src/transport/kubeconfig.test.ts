import { writeFile } from 'node:fs/promises';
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
users: [{name: ${name}, user: {tokenFile: token, exec: {command: ./plugin}}}]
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

test("overrides pick other entries, and replace the server and the user's credentials", async () => {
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
  const { server, user } = await load({ server: 'e:6443', token: 'mine' });
  expect({ server, user }).toEqual({ server: 'https://e:6443', user: { token: 'mine' } });
  await expect(load({ user: 'nobody' })).rejects.toThrow('the kubeconfig has no user "nobody"');
});

test('a fault in the YAML is given by its line, which is not quoted', async () => {
  const kubeconfig = await file('tab', 'users:\n- name: a\n\tuser: {token: hush}\n');
  const complaint = await loadKubeconfig({ kubeconfig }).catch(String);
  expect(complaint).toContain('tab" at line 3: ');
  expect(complaint).not.toContain('hush');
});

test('a file from Windows is read, and its paths are relative to it', async () => {
  const kubeconfig = await file('crlf', `\uFEFF${config('a', 'a:6443').replaceAll('\n', '\r\n')}`);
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
