import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { entriesOf, type Entry } from './entries.ts';
import { deleted, scopeOf, settings } from './plan.fixture.ts';
import { isProgressing, maxProblems, nextStatus, readyOf } from './status.ts';
import { termsOf } from './terms.ts';

const after = (scope, { entries = {}, ...rest }) => ({
  ...scope,
  status: nextStatus(scope, termsOf(scope, settings), {
    entries: new Map(Object.entries<Entry>(entries)),
    ...rest,
  }),
});
const problem = { reason: 'GrantFailed', message: 'no' };
const ready = after(scopeOf(), { settled: true });

test('the list of namespaces is absent until something is known, and may then be empty', () => {
  expect(after(scopeOf(), { settled: false }).status.namespaces).toBeUndefined();
  expect(ready.status).toMatchObject({ namespaces: [], observedGeneration: 1 });
});

test('a ready scope stays so as namespaces come, and not when its spec changes', () => {
  const entries = { a: { state: 'granted', tenant: 'a' } };
  expect(readyOf(after(ready, { entries }))).toEqual(readyOf(ready));
  const edited = after({ ...ready, metadata: { ...ready.metadata, generation: 2 } }, { entries });
  expect(readyOf(edited)).toMatchObject({ status: 'False', reason: 'Progressing' });
  expect(edited.status.observedGeneration).toBe(1);
});

test('the end of a problem asks for a review before the scope is ready again', () => {
  const troubled = after(ready, { entries: { a: { problem } } });
  expect(readyOf(troubled)).toMatchObject({ reason: 'GrantFailed', message: 'namespace "a": no' });
  expect(isProgressing(after(troubled, { entries: { a: {} } }))).toBe(true);
});

test('a full list of problems is not rewritten by another', () => {
  const names = Array.from({ length: maxProblems + 5 }, (_, index) => `n${index}`);
  const full = after(ready, {
    entries: Object.fromEntries(names.map((name) => [name, { problem }])),
  });
  expect(full.status.problems).toHaveLength(maxProblems);
  expect(readyOf(full)?.message).toMatch(/and 15 more$/);
  expect(after(full, { entries: { a: { problem } } }).status).toEqual(full.status);
});

test('a deleted scope that holds a grant says how to give it up', () => {
  const { status } = after(scopeOf({}, deleted), { entries: { a: { state: 'held' } } });
  expect(status.conditions).toMatchObject([
    { type: 'Ready', reason: 'Deleting' },
    { type: 'Holding', status: 'True', message: expect.stringContaining('release-grants=true') },
  ]);
});

test('entries come back from a status as they went in, in batches or one by one', async () => {
  const name = fc.constantFrom('a', 'b', 'c', 'constructor', '10', '9');
  const entry = fc.oneof(
    fc.constantFrom({}, { state: 'standby' }, { problem }, { state: 'standby', problem }),
    fc.record({ state: fc.constantFrom('granted', 'held'), tenant: name }),
  );
  const property = fc.property(fc.array(fc.tuple(name, entry)), (changes) => {
    const together = after(ready, { entries: Object.fromEntries(changes) });
    const apart = changes.reduce(
      (scope, [key, value]) => after(scope, { entries: { [key]: value } }),
      ready,
    );
    const expected = new Map(
      [...new Map(changes)]
        .filter(([, it]) => Object.keys(it).length > 0)
        .map(([key, it]) => [key, { ...it }]),
    );
    expect(entriesOf(together)).toEqual(expected);
    expect({ ...apart.status, conditions: [] }).toEqual({ ...together.status, conditions: [] });
  });
  await fc.assert(property, { seed: 6 });
});
