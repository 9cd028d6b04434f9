import { sharedControlPlane, until } from 'coppice/testing';
import { expect, test } from 'vitest';
import { z } from 'zod';
import * as builtin from './builtin.ts';
import { ConfigMap, crdOf, defineKind } from './index.ts';

const plane = await sharedControlPlane();
const { client } = plane;
const namespace = await plane.createNamespace('typed');
const metadata = { namespace, name: 'a' };

const definition = {
  group: 'typed.test.coppice.dev',
  version: 'v1',
  kind: 'Pool',
  plural: 'pools',
  spec: z.object({ size: z.int().default(1), note: z.string().optional() }),
  status: z.object({ size: z.int().optional(), selector: z.string().optional() }),
  scale: {
    specReplicasPath: '.spec.size',
    statusReplicasPath: '.status.size',
    labelSelectorPath: '.status.selector',
  },
};
const Pool = defineKind(definition);
await client.create(crdOf(Pool));

test('every stable kind that the server has is exported', async () => {
  const { groups } = await client.request({ path: '/apis' });
  const ownGroups = groups.filter(({ name }) => /^\w+$|^[\w.]+\.k8s\.io$/.test(name));
  const versions = ownGroups.map(({ preferredVersion }) => preferredVersion.groupVersion);
  const exported = Object.values(builtin).map(({ apiVersion, kind }) => `${apiVersion} ${kind}`);
  for (const version of ['v1', ...versions.filter((it) => /\/v\d+$/.test(it))]) {
    const path = version === 'v1' ? '/api/v1' : `/apis/${version}`;
    const { resources } = await client.request({ path });
    const kinds = resources.filter(({ name }) => !name.includes('/'));
    expect(exported).toEqual(expect.arrayContaining(kinds.map((it) => `${version} ${it.kind}`)));
  }
});

test('an unknown field in a write of a typed kind is refused, unless the caller allows it', async () => {
  const unknown = /unknown field "(spec\.)?typo"/;
  await expect(client.create({ ...ConfigMap, metadata, typo: 1 })).rejects.toThrow(unknown);
  const pool = await until('the CRD', () => client.create({ ...Pool, metadata, spec: {} }));
  expect(pool.spec).toEqual({ size: 1 });
  await expect(client.update({ ...pool, spec: { typo: 1 } })).rejects.toThrow(unknown);
  await expect(client.patch(pool, { spec: { typo: 1 } })).rejects.toThrow(unknown);
  const lenient = await client.patch(pool, { spec: { typo: 1 } }, { fieldValidation: 'Ignore' });
  expect(lenient.spec).toEqual({ size: 1 });
});

test('kubectl scales a kind with the scale subresource', async () => {
  const name = { namespace, name: 'scaled' };
  await until('the CRD', () => client.create({ ...Pool, metadata: name, spec: {} }));
  const scale = ['scale', `pools.${Pool.group}/scaled`, '--replicas=3', '-n', namespace];
  await until('kubectl to know the kind', () => plane.kubectl(scale));
  expect((await client.get(Pool, name)).spec.size).toBe(3);
});

test.each([
  ['specReplicasPath', '.spec.replicas'],
  ['specReplicasPath', '.spec.note'],
  ['statusReplicasPath', '.spec.size'],
  ['labelSelectorPath', '.status.size'],
])('a scale.%s of %s is refused by name', (field, path) => {
  const scale = { ...definition.scale, [field]: path };
  expect(() => defineKind({ ...definition, scale })).toThrow(`scale.${field} is "${path}"`);
});
