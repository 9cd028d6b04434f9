import { writeFileSync } from 'node:fs';
import { run, sharedControlPlane, tempDir } from 'coppice/testing';
import ts from 'typescript';
import { afterAll, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { appScript, nodeFlags, packageFile } from '../installation.ts';
import { crds } from './crds.fixture.ts';
import { readCrds } from './crds.ts';
import { typesModule } from './module.ts';

const plane = await sharedControlPlane();
const dir = await tempDir();
afterAll(() => dir[Symbol.asyncDispose]());

function file(name, content) {
  writeFileSync(`${dir.path}/${name}`, content);
  return `${dir.path}/${name}`;
}
const coppice = (...args) => run(process.execPath, [...nodeFlags, appScript('cli'), ...args]);
const typesOf = async (...files) => typesModule(await readCrds(files));
const yaml = crds.map((it) => stringify(it, { aliasDuplicateObjects: false })).join('---\n');

const usage = `
import type { KubeClient } from 'coppice/kube';
import { ClusterBrokersTestCoppiceDev as Broker, ClusterBrokersTestCoppiceDevV1Beta1 as OldBroker,
  ClusterEdgeTestCoppiceDev as Edge, Pipeline } from './kinds.ts';
declare const client: KubeClient;
const metadata = { name: 'a' };
const { spec } = await client.get(Broker, metadata);
export const read: [number | string | undefined, 'single' | 'quorum' | undefined, unknown] =
  [spec.pools['a']?.maxUnavailable, spec.mode, spec.config?.['any']];
await client.apply({ ...Broker, metadata, spec: {
  pools: { a: { maxUnavailable: '10%' }, b: { maxUnavailable: 1 } },
  config: { deep: { list: [1] } }, plugins: [{ name: 'p', extra: true }], retention: null, level: 2 } });
await client.apply({ ...OldBroker, metadata, spec: { pool: { replicas: 1 } } });
await client.apply({ ...Pipeline, metadata, spec: { stages: [[{ when: '', inputs: { a: [1] },
  manifest: { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: {} } }]] } });
await client.apply({ ...Edge, metadata, spec: { rules: [{ 'match-host': 'a', class: "it's public" }] } });
// @ts-expect-error
await client.apply({ ...Broker, metadata, spec: { mode: 'double' } });
// @ts-expect-error
await client.apply({ ...Broker, metadata, spec: { pools: { a: { replicaz: 1 } } } });
// @ts-expect-error
await client.apply({ ...Edge, metadata, spec: { rules: [{ backends: [{ port: true }] }] } });
`;

test('the types of three large CRDs compile, and are the same from a file and from the cluster', async () => {
  for (const crd of crds) await plane.client.create(crd);
  const names = crds.map(({ metadata }) => metadata.name);
  const text = await coppice('types', ...names, '--kubeconfig', plane.kubeconfig);
  const stored = await plane.kubectl(['get', 'crd', ...names, '-o', 'yaml']);
  const asOnWindows = Buffer.from(`\uFEFF${stored.replaceAll('\n', '\r\n')}`, 'utf16le');
  expect((await typesOf(file('list.yaml', asOnWindows))).trim()).toBe(text.trim());

  file('package.json', '{"type": "module"}');
  file('kinds.ts', await typesOf(file('crds.yaml', yaml)));
  const { config } = ts.readConfigFile(packageFile('tsconfig.base.json'), ts.sys.readFile);
  const { options } = ts.parseJsonConfigFileContent(config, ts.sys, packageFile());
  const typeRoots = [packageFile('node_modules/@types')];

  const roots = [file('usage.ts', usage), `${dir.path}/kinds.ts`];
  const program = ts.createProgram(roots, { ...options, typeRoots, noEmit: true });
  const faults = roots.flatMap((it) =>
    ts.getPreEmitDiagnostics(program, program.getSourceFile(it)),
  );
  expect(ts.formatDiagnostics(faults, ts.createCompilerHost(options))).toBe('');
});

test("a schema's text stays text, and a reference in it is not followed", async () => {
  const spec = {
    type: 'object',
    description: '*/ export const planted = 1; /*',
    properties: {
      typed: { type: 'string', tsType: 'planted' },
      linked: { $ref: file('other.json', '{"enum": ["planted"]}') },
    },
  };
  const crd = structuredClone(crds[1]);
  crd.spec.versions[0].schema.openAPIV3Schema.properties.spec = spec;
  const text = await typesOf(file('odd.json', JSON.stringify(crd)));
  expect(ts.transpile(text, { removeComments: true })).not.toContain('planted');
  expect(text).toMatch(/typed\?: string;\s+linked\?: unknown;/);
});

test("a kind that is named like one of JavaScript's globals adds its group", async () => {
  const crd = structuredClone(crds[1]);
  Object.assign(crd.spec, { group: 'example.com', names: { kind: 'Object' } });
  const text = await typesOf(file('object.json', JSON.stringify(crd)));
  expect(text).toContain('export type ObjectExampleCom =');
  expect(text).toContain('export const ObjectExampleCom = kube.kindOf<ObjectExampleCom>(');
});

test.each([
  ['kind: ConfigMap\n', /bad\.yaml: it has no CustomResourceDefinition/],
  ['a: [\n', /bad\.yaml: line \d+/],
  [stringify(crds[1]).replace('k8s.io/v1', 'k8s.io/v1beta1'), /"pipelines.*": apiVersion/],
  [yaml.replace('type: boolean', 'type: bool'), /spec\.versions\[0\]\.schema/],
  [`${yaml}---\n${yaml}`, /is a CRD given twice/],
])('a file that cannot be used is refused with the cause (%#)', async (text, cause) => {
  await expect(typesOf(file('bad.yaml', text))).rejects.toThrow(cause);
});
