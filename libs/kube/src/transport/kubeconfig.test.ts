import { writeFile } from 'node:fs/promises';
import path from 'node:path';
import { tempDir } from 'coppice/testing';
import { afterAll, expect, test } from 'vitest';
import { loadTarget } from './kubeconfig.ts';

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
  expect(await loadTarget({ env })).toMatchObject({ server: 'https://a', namespace: 'ns-a' });
  expect(await loadTarget({ env, context: 'b' })).toMatchObject({
    server: 'https://a',
    namespace: 'ns-b',
  });
});

test('a file from Windows is read, and its paths are relative to it', async () => {
  const kubeconfig = await file('crlf', `\uFEFF${config('a', 'a:6443').replaceAll('\n', '\r\n')}`);
  expect(await loadTarget({ kubeconfig })).toMatchObject({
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
  expect(await loadTarget({ env }, dir.path)).toMatchObject({
    server: 'https://[::1]:443',
    namespace: 'own',
  });
  const KUBECONFIG = await file('set', config('a', 'https://a'));
  expect(await loadTarget({ env: { ...env, KUBECONFIG } }, dir.path)).toMatchObject({
    server: 'https://a',
  });
});

test('there is no default server', async () => {
  await expect(loadTarget({ env: { HOME: dir.path } })).rejects.toThrow(
    /found no kubeconfig at .*\.kube.*set KUBECONFIG/,
  );
});

test.each([
  ['current-context: x', 'has no context "x"'],
  ['clusters: []', 'has no current-context'],
  ['clusters: 3', /cannot read the kubeconfig .*bad.*clusters/s],
  [config('a', ''), 'has no server'],
])('a faulty file is explained: %#', async (text, message) => {
  await expect(loadTarget({ kubeconfig: await file('bad', text) })).rejects.toThrow(message);
});

test('a syntax error does not quote the token beside it', async () => {
  const kubeconfig = await file('syntax', 'users:\n- user: {token: s3cret\n  name: [');
  const error = await loadTarget({ kubeconfig }).catch((it) => it);
  expect(error.message).toContain('cannot read the kubeconfig');
  expect(error.message).not.toContain('s3cret');
});
