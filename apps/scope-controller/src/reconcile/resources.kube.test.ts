import { UnknownKindError } from 'coppice/kube';
import { sharedControlPlane, until } from 'coppice/testing';
import { expect, test } from 'vitest';
import { scopeOf } from '../plan/plan.fixture.ts';
import { containsAny, reviewResources } from './resources.ts';

const plane = await sharedControlPlane();
const { client } = plane;
const nodes = { resource: 'nodes' };
const secrets = { resource: 'secrets' };
const unknown = { group: 'nowhere.coppice.dev', resource: 'things' };

test('a version that is no longer served is a failure, and not an empty namespace', async () => {
  const namespace = await plane.createNamespace('upgrade');
  const group = `${namespace}.coppice.dev`;
  const versions = (served) =>
    ['v1alpha1', 'v1'].map((name) => ({
      name,
      served: name === served,
      storage: name === 'v1alpha1',
      schema: { openAPIV3Schema: { type: 'object' } },
    }));
  const crd = await client.create({
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `things.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind: 'Thing', plural: 'things' },
      versions: versions('v1alpha1'),
    },
  });
  const thing = { apiVersion: `${group}/v1alpha1`, kind: 'Thing' };
  await until('the CRD', () => client.create({ ...thing, metadata: { namespace, name: 'a' } }));
  const ask = () => containsAny(client, namespace, [{ group, resource: 'things' }]);
  await until('discovery', ask);

  await client.patch(crd, { spec: { versions: versions('v1') } });
  const get = (path) => client.request({ path: `/apis/${group}${path}` }).catch(String);
  await expect.poll(() => get('/v1alpha1/things')).toMatch('404');
  await expect.poll(() => get('')).toMatchObject({ versions: [{ version: 'v1' }] });
  await expect.poll(() => get('/v1')).toMatchObject({ resources: [{ name: 'things' }] });
  await expect(ask()).rejects.toThrow(UnknownKindError);
  await expect.poll(ask).toBe(true);
});

test('a namespace contains nothing of a kind that is cluster-scoped or unknown', async () => {
  expect(await containsAny(client, 'default', [{ resource: 'namespaces' }, unknown])).toBe(false);
});

test.for([
  [[secrets], [], true],
  [[secrets, nodes, nodes], ['nodes'], false],
  [[unknown], [], false],
])('of the resources %j, %j are ignored', async ([resources, ignoredResources, allNamespaced]) => {
  const review = await reviewResources(client, scopeOf({ resources }));
  expect(review).toEqual({ ignoredResources, allNamespaced });
});

test('while discovery fails, what was found before still stands', async () => {
  const down = { discovery: { resolve: () => Promise.reject(new Error('503')) } };
  const scope = scopeOf({ resources: [secrets, nodes] }, {}, { ignoredResources: ['nodes'] });
  expect(await reviewResources(down as never, scope)).toEqual({
    ignoredResources: ['nodes'],
    allNamespaced: false,
  });
});
