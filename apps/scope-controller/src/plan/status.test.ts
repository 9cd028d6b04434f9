import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { statusEntriesOf, type StatusEntry } from './status-entry.ts';
import { maxDeleted, maxProblems } from './limits.ts';
import { deleted, longNames, missing, scopeOf, settings } from './plan.fixture.ts';
import { isProgressing, nextStatus, readyOf } from './status.ts';
import { effectiveSpecOf } from './effective-spec.ts';

const after = (scope, { entries = {}, ...rest }) => ({
  ...scope,
  status: nextStatus(scope, effectiveSpecOf(scope, settings), {
    entries: new Map(Object.entries<StatusEntry>(entries)),
    ...rest,
  }),
});
const problem = { reason: 'GrantFailed', message: 'no' };
const each = (names, entry) => Object.fromEntries(names.map((name) => [name, entry]));
const ready = after(scopeOf(), { complete: true });

test('the list of namespaces is absent until something is known, and may then be empty', () => {
  expect(after(scopeOf(), { complete: false }).status.namespaces).toBeUndefined();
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
  const refused = { problem: { reason: 'SubtreeNotFound', message: 'no' } };
  expect(after(full, { entries: { a: refused } }).status).toEqual(full.status);

  const failed = after(full, { entries: { a: { problem } } });
  expect(failed.status).toEqual({ ...full.status, standby: ['a', ...full.status.standby] });
  const again = { a: { state: 'standby', problem } };
  expect(after(failed, { entries: again }).status).toEqual(failed.status);
});

test('a missing role is one problem, kept by the first to find it, however full the list', () => {
  const crowded = after(ready, { entries: each(longNames(maxProblems), { problem }) });
  const found = { state: 'standby', problem: missing('a') };
  const first = after(crowded, { entries: { y: found, z: found } });
  const later = after(first, { entries: { b: found, y: found } });
  expect(later.status.problems.filter((it) => it.clusterRole)).toEqual([
    { namespace: 'y', ...missing('a') },
  ]);
  expect(later.status.problems).toHaveLength(maxProblems);
  expect(readyOf(later)).toMatchObject({ reason: 'ClusterRoleNotFound' });
  expect(readyOf(later)?.message).toMatch(/^there is no a; /);
});

test('a resource that is not namespaced is reported until a review finds none', () => {
  const told = after(after(ready, { ignoredResources: ['nodes'] }), { complete: true });
  expect(readyOf(told)).toMatchObject({
    status: 'False',
    reason: 'ResourceNotNamespaced',
    message: expect.stringContaining('"nodes"'),
  });
  const fixed = after(told, { ignoredResources: [], complete: true });
  expect([readyOf(fixed)?.status, fixed.status.ignoredResources]).toEqual(['True', undefined]);
});

test('a list is reported, and kept whole, for just as long as Linux would refuse the variable', () => {
  const granted = { state: 'granted' };
  const reasons = ({ status }) =>
    Object.fromEntries(status.conditions.map(({ type, reason }) => [type, reason]));
  const [fits, over] = ['z'.repeat(47), 'z'.repeat(48)];
  const entries = each([...longNames(2047), fits], granted);
  const longest = after(ready, { entries, published: true });
  expect(`WATCH_NAMESPACE=${longest.status.namespaces.join()}\0`).toHaveLength(128 * 1024);
  expect(reasons(longest)).toMatchObject({ Published: 'Published', Ready: 'Granted' });

  const tooLong = after(longest, { entries: { [fits]: {}, [over]: granted } });
  const reason = 'WatchNamespaceTooLong';
  expect(reasons(tooLong)).toMatchObject({ Published: reason, Ready: reason });
  expect(tooLong.status.namespaces).toEqual([...longNames(2047), over]);
  expect(after(tooLong, { published: true }).status).toEqual(tooLong.status);
  expect(reasons(after(tooLong, { entries: { [over]: {} } })).Published).toBe('Published');
  expect(reasons(after(tooLong, { published: null, complete: true })).Ready).toBe('Granted');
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
    expect(statusEntriesOf(together)).toEqual(expected);
    expect({ ...apart.status, conditions: [] }).toEqual({ ...together.status, conditions: [] });
  });
  await fc.assert(property, { seed: 6 });
});

test('the latest deleted namespaces are named, each until it comes back', () => {
  const names = Array.from({ length: maxDeleted + 1 }, (_, index) => `n${index}`);
  const leaving = after(ready, { entries: each(names, { state: 'standby', deleted: true }) });
  const gone = after(leaving, { entries: each(names, {}) });
  expect(gone.status.deleted).toEqual(names.slice(1));
  const back = after(gone, { entries: { n1: { state: 'granted' } } });
  expect(back.status.deleted).toEqual(names.slice(2));
});
