import { expect, test } from 'vitest';
import { diff } from './json-patch.ts';

test.each([
  [{ a: [1, { b: null }] }, { a: [1, { b: null }] }, []],
  [
    { a: 1, b: 2 },
    { a: 3 },
    [
      { op: 'replace', path: '/a', value: 3 },
      { op: 'remove', path: '/b' },
    ],
  ],
  [{}, { 'a/b~c': {} }, [{ op: 'add', path: '/a~1b~0c', value: {} }]],
  [{}, { constructor: 1 }, [{ op: 'add', path: '/constructor', value: 1 }]],
  [{ a: [{ b: 1 }] }, { a: [{ b: 2 }] }, [{ op: 'replace', path: '/a/0/b', value: 2 }]],
  [{ a: [1] }, { a: [1, 2] }, [{ op: 'replace', path: '/a', value: [1, 2] }]],
  [{ a: [] }, { a: {} }, [{ op: 'replace', path: '/a', value: {} }]],
])('from %j to %j', (before, after, steps) => {
  expect(diff(before, after)).toEqual(steps);
});
