import { expect, test } from 'vitest';
import {
  and,
  annotationsChanged,
  generationChanged,
  labelsChanged,
  not,
  or,
} from './predicates.ts';

const old = { metadata: { name: 'a', generation: 1, resourceVersion: '1' } };
const update = (change, before = old) => ({
  type: 'update',
  old: before,
  object: { metadata: { ...before.metadata, resourceVersion: '2', ...change } },
});

test.each([
  ['status', update({}), [false, false, false]],
  ['the spec', update({ generation: 2 }), [true, false, false]],
  ['a label', update({ labels: { a: 'b' } }), [false, true, false]],
  ['an annotation', update({ annotations: { a: 'b' } }), [false, false, true]],
  ['no labels to empty ones', update({ labels: {} }), [false, false, false]],
  [
    'an object with no generation',
    update({}, { metadata: { resourceVersion: '1' } }),
    [true, false, false],
  ],
  ['a resync', { type: 'update', old, object: old }, [true, true, true]],
  ['an add', { type: 'add', object: old }, [true, true, true]],
  ['a delete', { type: 'delete', object: old }, [true, true, true]],
])('generation, labels and annotations for %s', (_, event, expected) => {
  expect([generationChanged, labelsChanged, annotationsChanged].map((it) => it(event))).toEqual(
    expected,
  );
});

test('predicates combine', () => {
  const event = update({ generation: 2 });
  expect(or(labelsChanged, generationChanged)(event)).toBe(true);
  expect(and(labelsChanged, generationChanged)(event)).toBe(false);
  expect(and(not(labelsChanged), generationChanged)(event)).toBe(true);
});
