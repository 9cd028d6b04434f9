import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { freePort, run, tempDir } from 'coppice/testing';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { checkVersion } from './doctor/finding.ts';
import { judgeRedis } from './doctor/redis.ts';
import { appScript, nodeFlags, packageFile } from './installation.ts';

const coppice = (args, env = {}) =>
  run(process.execPath, [...nodeFlags, appScript('cli'), ...args], { env, cwd: packageFile() });

test('crd prints one CRD for each kind, whether or not the module has made it', async () => {
  const modules = ['apps/example-operator/src/bundle.ts', 'docs/examples/backup-kind.ts'];
  const crds = parseAllDocuments(await coppice(['crd', ...modules])).map((it) => it.toJS());
  expect(crds.map(({ spec }) => spec.names.kind).sort()).toEqual(['Backup', 'Bundle']);
});

test('rbac prints the roles for the mode', async () => {
  await using dir = await tempDir();
  const file = `${dir.path}/access.mjs`;
  writeFileSync(file, "export const access = { name: 'tidy', owns: ['configmaps'] };");
  const args = [
    'rbac',
    file,
    '-n',
    'home',
    '--mode=MultiNamespace',
    '--target',
    'a',
    'b',
    '-ojson',
  ];
  const roles = JSON.parse(await coppice(args)).items.filter(({ kind }) => kind === 'Role');
  expect(roles.map(({ metadata }) => metadata.namespace)).toEqual(['home', 'a', 'b']);
});

test("a module is given its project's own copy of Coppice, which has no source", async () => {
  await using dir = await tempDir();
  const copy = `${dir.path}/node_modules/coppice`;
  mkdirSync(copy, { recursive: true });
  const exports = { 'coppice-source': './absent.ts', default: './built.mjs' };
  writeFileSync(`${copy}/package.json`, JSON.stringify({ exports }));
  writeFileSync(`${copy}/built.mjs`, "export const name = 'built';");
  const file = `${dir.path}/access.mjs`;
  writeFileSync(file, "import { name } from 'coppice'; export const access = { name };");
  expect(await coppice(['rbac', file, '-n', 'home'])).toContain('name: built');
});

test('init leaves a directory that is in use as it is', async () => {
  await using dir = await tempDir();
  writeFileSync(`${dir.path}/README.md`, 'mine');
  await expect(coppice(['init', dir.path, '--name=tidy'])).rejects.toThrow('is not empty');
  expect(readdirSync(dir.path)).toEqual(['README.md']);
});

test('doctor reports a cluster that is down, and goes no further', async () => {
  await using dir = await tempDir();
  const cluster = { server: `https://127.0.0.1:${await freePort()}` };
  const config = {
    clusters: [{ name: 'down', cluster }],
    contexts: [{ name: 'down', context: { cluster: 'down' } }],
  };
  writeFileSync(`${dir.path}/config`, JSON.stringify(config));
  await expect(
    coppice(['doctor', `--kubeconfig=${dir.path}/config`, '--context=down']),
  ).rejects.toThrow(/FAULT +Kubernetes .*\n +To fix it, name a cluster that is up.*$/);
});

test.each([
  [['run', 'nothing'], {}, /Allowed choices are hierarchy-watcher/],
  [['run', 'example-operator'], { LOG_LEVEL: 'loud' }, /LOG_LEVEL: .*"loud"/],
  [['--kubeconfig', 'tree', 'scopes'], {}, /no kubeconfig at \["tree"\]/],
  [['tree', '--as-group=a', '--server=https://127.0.0.1:1'], {}, /no "as" to name a user/],
  [['queues'], { COPPICE_REDIS_URL: 'nonsense' }, /Redis URL is not valid/],
  [['tree', '--kubeconfig=/absent'], {}, /no kubeconfig at \["\/absent"\]/],
  [['create', 'Upper'], {}, /lower-case letters/],
  [['create', 'a', '--timeout=5'], {}, /--timeout.*such as 30s/],
  [['queues', '--redis-url=nonsense'], {}, /Redis URL is not valid/],
  [['crd', 'apps/cli/src/output.ts'], {}, /exports no kind/],
  [['rbac', 'a.ts', '-n', 'a', '--mode=SingleNamespace'], {}, /needs exactly one --target/],
  [['manifests', 'apps/cli/src/output.ts'], {}, /must export "access"/],
  [['manifests', '--env=A'], {}, /NAME=VALUE/],
  [['dev'], {}, /there is no src\/operator.ts/],
  [['init', '/absent/My Operator'], {}, /"My Operator" cannot name an operator/],
])('%j gets one line that names the fault', async (args, env, message) => {
  const complaint = await coppice(args, env).then(() => 'it passed', String);
  expect(complaint).toMatch(message);
  expect(complaint).not.toContain('\n');
});

test.each([
  ['Kubernetes', 'v1.30.0-eks-1', true],
  ['Kubernetes', 'v1.100.2', true],
  ['Kubernetes', 'v1.9.11', false],
  ['Redis', '10.0.1', true],
  ['Redis', '6.2.14', false],
  ['Redis', 'unknown', false],
  ['Node', 'v20.19.0', false],
  ['Node', 'v24.4.1', false],
  ['Node', 'v24.11.0', true],
] as const)('%s %s is supported: %s', (product, version, ok) => {
  expect(checkVersion(product, version).ok).toBe(ok);
});

test.each([
  [['maxmemory_policy:noeviction\nmaxmemory:0\nused_memory:9'], []],
  [['maxmemory_policy:noeviction\nmaxmemory:10\nused_memory:9'], ['Memory']],
  [['maxmemory_policy:noeviction', 'maxmemory_policy:volatile-lru'], ['Eviction']],
  [[''], ['Eviction']],
])('Redis nodes that report %j have the faults %j', (reports, faults) => {
  const findings = judgeRedis(reports.map((report) => `redis_version:7.2.0\n${report}`));
  expect(findings.filter(({ ok }) => !ok).map(({ check }) => check)).toEqual(faults);
});
