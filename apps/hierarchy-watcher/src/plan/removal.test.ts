import { expect, test } from 'vitest';
import { anchor, depth, forestOf, type Sketch } from './forest.fixture.ts';
import { isOrphan, orphansListedIn } from './orphans.ts';
import { interruptedDeletions, planRemoval, unanchoredBelow } from './removal.ts';

const consent = { spec: { allowCascadingDeletion: true } };
const going = { terminating: true, deleted: true };
const under = (...ancestors: string[]) => ({
  labels: Object.fromEntries(ancestors.map((it, index) => [depth(it), `${index + 1}`])),
});

/** The line root > t > a > b, with these changes. */
function line({ t, a, b, ...others }: Record<string, Sketch> = {}) {
  return forestOf({
    root: {},
    t: { sub: 'root', ...under('root'), ...t },
    a: { sub: 't', ...under('t', 'root'), ...a },
    b: { sub: 'a', ...under('a', 't', 'root'), ...b },
    ...others,
  });
}

test.each([
  ['has a child', {}, 'keep'],
  ['has a child, with consent above', { t: consent }, 'delete-namespace'],
  ['has only a terminating child', { b: going }, 'delete-namespace'],
  ['has an orphan', { b: { sub: 'gone', ...under('gone', 'a', 't', 'root') } }, 'keep'],
  ['has a grandchild below a terminating child', { b: going, c: { sub: 'b' } }, 'keep'],
  ['has a parent that the watcher has deleted', { t: going }, 'delete-namespace'],
  ['has a parent that was deleted directly', { t: { terminating: true } }, 'release'],
  ['is below a root that was deleted directly', { t: going, root: going }, 'release'],
  ['is terminating', { a: going }, 'wait'],
])('the anchor of a subnamespace that %s: %j gives %s', (_, changes, step) => {
  expect(planRemoval(line(changes), anchor('t', 'a'))).toBe(step);
});

test.each([
  ['has not begun', {}, []],
  ['has only reached the anchor', { a: { deleted: true } }, ['a']],
  ['has reached the namespace', { a: going }, []],
  ['began at the namespace', { a: { terminating: true } }, ['a']],
  ['has consent of its own', { a: { deleted: true, ...consent } }, []],
  ['is of a leaf', { b: { deleted: true } }, []],
])('withdrawing consent from a deletion that %s', (_, changes, interrupted) => {
  const [before, after] = [line({ ...changes, t: consent }), line(changes)];
  expect(interruptedDeletions(before, after, 't')).toEqual(interrupted);
});

test('a cascade takes the orphans, deepest first, but no full namespace and nothing below one', () => {
  const forest = line({
    b: { anchor: false },
    lost: { sub: 'gone', anchor: false, ...under('gone', 't', 'root') },
    'lost-leaf': { sub: 'lost', ...under('lost', 'gone', 't', 'root') },
    full: { parent: 'gone', ...under('gone', 't', 'root') },
    'full-leaf': { sub: 'full', anchor: false, ...under('full', 'gone', 't', 'root') },
  });
  expect(unanchoredBelow(forest, 't')).toEqual(['lost-leaf', 'b', 'lost']);
  expect(orphansListedIn(forest, 't')).toEqual(['full', 'lost']);
  expect(orphansListedIn(forest, 'root')).toEqual([]);
});

test('the namespaces of a cycle stay with the tenant that they were in', () => {
  const forest = line({
    c: { parent: 'd', ...under('d', 't', 'root') },
    d: { parent: 'c', ...under('t', 'root') },
  });
  expect(['b', 'c', 'd'].map((it) => isOrphan(forest, it))).toEqual([false, true, true]);
  expect(['c', 'd'].map((it) => forest.tenantOf(it))).toEqual(['t', 't']);
  expect(orphansListedIn(forest, 't')).toEqual(['c', 'd']);
});
