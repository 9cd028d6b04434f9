import { expect, test } from 'vitest';
import { needsAccess } from './access.ts';
import { depth, forestOf } from './forest.fixture.ts';

test('the watcher keeps its rights in an adopted top for as long as that has an orphan', () => {
  const orphan = { parent: 'gone', labels: { [depth('gone')]: '1', [depth('top')]: '2' } };
  expect(needsAccess(forestOf({ top: {}, orphan }), 'top')).toBe(true);
  expect(needsAccess(forestOf({ top: {} }), 'top')).toBe(false);
});
