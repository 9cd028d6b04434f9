import { expect, test } from 'vitest';
import { pickFields } from './fields.ts';

const body = JSON.stringify({
  nodes: [{ name: 'a', up: true }],
  'cluster-name': 'x',
  'a.b': 0,
  none: null,
});

test.each([
  ['.nodes[0].name', 'a'],
  ['.nodes[0].up', 'true'],
  ['.nodes[0]', '{"name":"a","up":true}'],
  ['.cluster-name', 'x'],
  ['["a.b"]', '0'],
  ['.none', undefined],
  ['.nodes[1].name', undefined],
  ['.nodes.length', undefined],
  ['.cluster-name[0]', undefined],
  ['.constructor', undefined],
  ['.__proto__', undefined],
])('%s picks %j', (path, value) => {
  expect(pickFields(body, { field: path })).toEqual({ field: value });
});

test('an int64 is picked exactly', () => {
  expect(pickFields('{"term":1234567890123456789}', { term: '.term' })).toEqual({
    term: '1234567890123456789',
  });
});
