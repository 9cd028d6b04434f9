import { expect, test } from 'vitest';
import { fingerprintOf } from './fingerprint.ts';
import { judgeRun } from './loops.ts';

const map = { apiVersion: 'v1', kind: 'ConfigMap', namespace: 'a', name: 'map' };
const owner = { ...map, kind: 'Chore', name: 'owner' };
const event = (object, version, verb = 'update') => ({
  ...object,
  type: 'event',
  verb,
  version: `${version}`,
});
const write = (object, version, more = {}) => ({
  ...object,
  verb: 'patch',
  version: `${version}`,
  ...more,
});
const status = (version, generation) =>
  write(owner, version, { subresource: 'status', generation });

/** A write to the owner that leaves `stored` in it. */
const leaving = (version, stored, more = {}) =>
  write(owner, version, { ...more, fingerprint: fingerprintOf(stored, more.subresource) });

/** The loop that is seen in the last of 20 rounds. A round is some runs, whose versions start at `v`. */
function loopAfter(round, gapMs = 10) {
  let note, seen;
  for (let n = 1; n <= 20; n++) {
    seen = undefined;
    for (const [causes, writes] of round(n * 10)) {
      const judged = judgeRun(note, { causes, writes, uid: 'owner' }, n * gapMs);
      note = judged.note;
      seen ??= judged.loop?.type;
    }
  }
  return seen;
}

const echoed = (v) => [
  [[event(map, v)], [write(map, v + 1)]],
  [[event(map, v + 1)], []],
];

test.each([
  ['status that always differs', 'own-writes', (v) => [[[event(owner, v)], [status(v + 10, 1)]]]],
  [
    'deleting and creating in turn',
    'own-writes',
    (v) => [
      [[event(map, v, 'add')], [{ ...map, verb: 'delete' }]],
      [[event(map, v + 1, 'delete')], [write(map, v + 10)]],
    ],
  ],
  ['undoing another writer', 'fight', echoed],
  [
    'restoring what another deletes',
    'fight',
    (v) => [[[event(map, v, 'delete')], [write(map, v + 1)]]],
  ],
  ['two writers of one status', 'fight', (v) => [[[event(owner, v)], [status(v + 1, 1)]]]],
  [
    'status that follows edits of spec',
    undefined,
    (v) => [[[event(owner, v)], [status(v + 1, v)]]],
  ],
  [
    'a dependent that follows its owner, and that another also writes',
    undefined,
    (v) => [[[event(owner, v), event(map, v + 1)], [write(map, v + 2)]]],
  ],
  [
    "an annotation that answers each of a user's edits",
    undefined,
    (v) => [[[event(owner, v)], [leaving(v + 1, { metadata: { annotations: { n: `${v}` } } })]]],
  ],
  [
    'status that follows edits of labels',
    undefined,
    (v) => [[[event(owner, v)], [leaving(v + 1, { status: { v } }, { subresource: 'status' })]]],
  ],
  [
    "putting the owner's spec back, beside a changing time and status",
    'fight',
    (v) => {
      const spec = { n: 2n ** 60n, at: new Date(v).toJSON() };
      const stored = { metadata: { resourceVersion: `${v}` }, spec, status: { v } };
      return [[[event(owner, v)], [leaving(v + 1, stored)]]];
    },
  ],
  [
    'undoing another writer in a dependent that counts its revisions',
    'fight',
    (v) => [[[event(map, v)], [write(map, v + 1, { owners: ['owner'], fingerprint: `${v}` })]]],
  ],
  [
    'status that follows edits made during each run',
    undefined,
    (v) => [[[event(owner, v - 1)], [status(v + 10, v)]]],
  ],
  [
    'a write on a timer, and an echo that asks for a token',
    undefined,
    (v) => [
      [[{ type: 'timer' }], [status(v, 1)]],
      [[event(owner, v)], [{ ...map, verb: 'create', subresource: 'token' }]],
    ],
  ],
  ['an apply that changes nothing', undefined, (v) => [[[event(map, v)], [write(map, v)]]]],
  [
    'a write on a timer, and its echo',
    undefined,
    (v) => [
      [[{ type: 'timer' }], [status(v, 1)]],
      [[event(owner, v)], [status(v, 1)]],
    ],
  ],
])('%s is the loop %s', (_, loop, round) => {
  expect(loopAfter(round)).toBe(loop);
});

test('repairs that are far apart are no fight', () => {
  expect(loopAfter(echoed, 180_000)).toBe('fight');
  expect(loopAfter(echoed, 600_000)).toBeUndefined();
});

test('the note fits the history however much is written, and one that is damaged is dropped', () => {
  const writes = Array.from({ length: 64 }, (_, n) =>
    write({ ...map, name: `${n}` }, 999_999_999_999, { generation: 999_999 }),
  );
  expect(judgeRun(undefined, { causes: [], writes }, Date.now()).note.length).toBeLessThan(253);
  expect(judgeRun('x y', { causes: [], writes: [] }, 0).note).toBeUndefined();
});
