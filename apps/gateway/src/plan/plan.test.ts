import { expect, test } from 'vitest';
import { parseQuery } from './query.ts';
import { parseTarget } from './target.ts';
import { planWaves } from './waves.ts';

test.each([
  [
    'owned before owners',
    { Deployment: [], Pod: ['Set', 'Job'], Set: ['Deployment'], Job: [], Map: [] },
    'Pod,Map Set,Job Deployment',
  ],
  [
    "the operator's own kinds last",
    { Own: [], OwnPart: ['Own'], Pod: ['Set'], Set: [] },
    'Pod Set OwnPart Own',
  ],
  ['a kind that owns itself', { Map: ['Map'], Pod: [] }, 'Map,Pod'],
  ['a circle', { A: ['B'], B: ['A'], Pod: ['A'] }, 'Pod A,B'],
])('waves: %s', (_, kinds, expected) => {
  const items = Object.entries(kinds).map(([kind, owners]) => ({
    kind,
    owners: new Set(owners),
    isPrimary: kind.startsWith('Own'),
  }));
  expect(
    planWaves(items)
      .map((wave) => wave.map(({ kind }) => kind).join())
      .join(' '),
  ).toBe(expected);
});

test.each([
  ['/api/v1/pods/', { group: '', resource: 'pods', namespace: undefined }],
  [
    '/apis/apps/v1/watch/deployments',
    { group: 'apps', resource: 'deployments', isWatchPath: true },
  ],
  [
    '/api/v1/namespaces/%61/pods/p/eviction',
    { namespace: 'a', name: 'p', subresource: 'eviction' },
  ],
  ['/api/v1/namespaces', { resource: 'namespaces', namespace: undefined }],
  [
    '/api/v1/namespaces/a/finalize',
    { resource: 'namespaces', namespace: 'a', subresource: 'finalize' },
  ],
])('the target of %s', (path, expected) => {
  expect(parseTarget(path)).toMatchObject(expected);
});

test.each(['/version', '/api', '/api/v1', '/apis/apps/v1', '/openapi/v3/api/v1'])(
  '%s names no resource',
  (path) => {
    expect(parseTarget(path)).toBeUndefined();
  },
);

const as = (kind, version = 'v1') => `;as=${kind};g=meta.k8s.io;v=${version}`;
test.each([
  ['', 'object'],
  ['application/vnd.kubernetes.protobuf,application/json', 'object'],
  [
    `application/vnd.kubernetes.protobuf${as('PartialObjectMetadata')},application/json${as('PartialObjectMetadata')}`,
    'metadata',
  ],
  [`application/json${as('Table', 'v1beta1')}, application/json${as('Table')}`, 'table'],
  [`application/json${as('Unknown')},application/json;stream=watch`, 'object'],
])('Accept: %s is served as %s', (accept, form) => {
  expect(parseQuery(new URLSearchParams(), accept).form).toBe(form);
});
