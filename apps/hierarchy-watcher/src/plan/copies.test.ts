import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { copyOf } from 'coppice/tenancy';
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { collisionsIn, lacksCopyOverLimit, planCopies } from './copies.ts';
import { depth, forestOf } from './forest.fixture.ts';
import { withRecord } from './sent-record.ts';
import { fitSources } from './source-limits.ts';
import { isCopy, summarize } from './summary.ts';

const { settings } = forestOf({});
const labels = { [depth('child')]: '0', [depth('mid')]: '1', [depth('top')]: '2' };

function whole(namespace, { metadata = {}, ...rest } = {}) {
  const named = { namespace, name: 'it', ...metadata };
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata: named, ...rest };
}
const object = (...args) => summarize(whole(...args), settings);
const steered = (selectors) => ({
  annotations: Object.fromEntries(
    Object.entries(selectors).map(([key, value]) => [`propagate.hnc.x-k8s.io/${key}`, value]),
  ),
});
const from = (origin) => ({ 'hnc.x-k8s.io/inherited-from': origin });
const copyFrom = (origin) => object('child', { metadata: { labels: from(origin) } });
const inputs = (parts) => ({
  ...{ mode: 'Propagate', isAccess: false, labels, above: [], existing: [] },
  ...{ isOverLimit: () => false, ...parts },
});
const actions = (parts) => planCopies(inputs(parts), () => false).map(({ action }) => action);

test.each([
  [{}, true, false],
  [{ all: 'true' }, true, true],
  [{ all: 'false' }, true, false],
  [{ none: 'false' }, true, false],
  [{ none: 'True', all: 'true' }, false, false],
  [{ treeSelect: 'mid' }, true, true],
  [{ treeSelect: 'top, !mid' }, false, false],
  [{ treeSelect: '!other' }, true, true],
  [{ select: `${depth('top')}=2` }, true, true],
  [{ select: `${depth('top')} in (0,1)` }, false, false],
  [{ select: depth('top'), treeSelect: '!child' }, false, false],
])('%j copies under Propagate: %s, and AllowPropagate: %s', (selectors, always, allowed) => {
  const above = [object('top', { metadata: steered(selectors) })];
  expect(actions({ above })).toEqual(always ? ['create'] : []);
  expect(actions({ above, mode: 'AllowPropagate' })).toEqual(allowed ? ['create'] : []);
});

test.each([
  { select: 'a b c' },
  { select: 'a,'.repeat(300) + 'a' },
  { treeSelect: 'a,b' },
  { treeSelect: 'a,' },
  { treeSelect: 'A' },
  { none: 'yes' },
])(
  'a selector that does not parse makes no copy, and changes only those that grant access: %#',
  (selectors) => {
    const above = [object('top', { metadata: steered(selectors) })];
    expect(actions({ above })).toEqual([]);
    expect(actions({ above, existing: [copyFrom('top')] })).toEqual([]);
    expect(actions({ above, existing: [copyFrom('top')], isAccess: true })).toEqual(['update']);
    expect(actions({ above, existing: [copyFrom('mid')] })).toEqual(['delete']);
  },
);

test('a source with a finalizer gets new copies only with a selector, and keeps its old ones', () => {
  const finalizers = ['example.com/x'];
  const above = [object('top', { metadata: { finalizers } })];
  expect(actions({ above })).toEqual([]);
  expect(actions({ above, existing: [copyFrom('top')] })).toEqual(['update']);
  const chosen = object('top', { metadata: { finalizers, ...steered({ all: 'true' }) } });
  expect(actions({ above: [chosen] })).toEqual(['create']);
  const deleted = object('top', { metadata: { finalizers, deletionTimestamp: 'now' } });
  expect(actions({ above: [deleted], existing: [copyFrom('top')] })).toEqual(['delete']);
});

test('a limit stops writes, and never a deletion', () => {
  const over = { above: [object('top')], isOverLimit: () => true };
  const existing = [copyFrom('top')];
  expect(actions(over)).toEqual([]);
  expect(lacksCopyOverLimit(inputs(over))).toBe(true);
  expect(actions({ ...over, existing })).toEqual([]);
  expect(actions({ ...over, existing, isAccess: true })).toEqual(['delete-if-changed']);
  const above = [object('top', { metadata: steered({ treeSelect: '!child' }) })];
  expect(actions({ ...over, above, existing })).toEqual(['delete']);
});

test('sources fit from the top down, then access and policies first, then the oldest', () => {
  const counted = (uid, depth, isEssential, creationTimestamp, size = 1) => ({
    source: object('top', { metadata: { uid, creationTimestamp }, data: 'x'.repeat(size) }),
    ...{ depth, isEssential },
  });
  const all = [
    counted('low', 2, true, '1'),
    counted('young', 1, false, '3'),
    counted('huge', 1, false, '1', 2 ** 20),
    counted('old', 1, false, '2'),
    counted('policy', 1, true, '4'),
  ];
  const { usage, overLimit } = fitSources(all, { ...settings, maxSourcesPerTenant: 2 });
  expect(usage.count).toBe(2);
  expect([...overLimit]).toEqual([
    ['huge', expect.stringContaining('maxSourceMiBPerTenant')],
    ['young', expect.stringContaining('maxSourcesPerTenant')],
    ['low', expect.stringContaining('maxSourcesPerTenant')],
  ]);
});

test('neither a summary nor a record grows with its object', () => {
  const many = (count) => Array.from({ length: count }, (_, index) => `example.com/k${index}`);
  const map = Object.fromEntries(many(5000).map((key) => [key, 'v']));
  const large = whole('top', {
    metadata: { labels: map, annotations: map, finalizers: many(5000) },
    spec: { map, big: 2n ** 62n, list: many(5000) },
  });
  expect(JSON.stringify(summarize(large, settings)).length).toBeLessThan(1000);
  expect(JSON.stringify(withRecord(copyOf(large, settings), '').record).length).toBeLessThan(1000);
});

test('a summary does not keep the long text that a subject or a selector was part of', () => {
  setFlagsFromString('--expose-gc');
  const heapUsed = () => (runInNewContext('gc')(), process.memoryUsage().heapUsed);
  const padding = ' '.repeat(250_000);
  const before = heapUsed();
  const summaries = Array.from({ length: 200 }, (_, index) =>
    object('top', {
      kind: 'RoleBinding',
      metadata: steered({ treeSelect: `a-long-namespace-${index}${padding}` }),
      subjects: [{ name: `system:serviceaccount:a-long-namespace-${index}:${padding}` }],
    }),
  );
  expect(heapUsed() - before).toBeLessThan(10_000_000);
  expect(summaries[1]).toMatchObject({ subjectNamespaces: ['a-long-namespace-1'] });
});

describe('whatever the objects', () => {
  const anyObject = (namespace, wanted) =>
    fc
      .record({
        name: fc.constantFrom(...'abcd'),
        labels: fc.constantFrom(...wanted),
        selectors: fc.constantFrom(
          {},
          {},
          { none: 'true' },
          { all: 'true' },
          { treeSelect: '!child' },
        ),
        value: fc.constantFrom('1', '2'),
      })
      .map(({ name, labels, selectors, value }) =>
        object(namespace, { metadata: { name, labels, ...steered(selectors) }, data: { value } }),
      );
  const anyObjects = (namespace, ...origins) =>
    fc.uniqueArray(anyObject(namespace, [{}, ...origins.map(from)]), {
      selector: (it) => it.metadata.name,
    });
  const anySituation = fc
    .record({
      mode: fc.constantFrom('Propagate', 'AllowPropagate', 'Remove', 'Ignore'),
      above: fc.tuple(anyObjects('top'), anyObjects('mid', 'top')).map((it) => it.flat()),
      existing: anyObjects('child', 'top', 'mid', 'former'),
    })
    .map(inputs);
  const runs = { seed: 5, numRuns: 500 };
  const isOwn = (it) => !isCopy(it);
  const plan = (it) => planCopies(it, ({ copy }, { source }) => copy.fingerprint === source.digest);

  function afterSteps(before) {
    const objects = new Map(before.existing.map((it) => [it.metadata.name, it]));
    for (const { existing, source: { metadata, source } = {} } of plan(before)) {
      if (!source) objects.delete(existing.metadata.name);
      else {
        const copy = { origin: metadata.namespace, fingerprint: source.digest };
        objects.set(metadata.name, { metadata: { name: metadata.name }, copy });
      }
    }
    return [...objects.values()];
  }

  test("one plan is enough, and it leaves a namespace's own objects alone", async () => {
    await fc.assert(
      fc.property(anySituation, (before) => {
        const existing = afterSteps(before);
        expect(plan({ ...before, existing })).toEqual([]);
        expect(existing.filter(isOwn)).toEqual(before.existing.filter(isOwn));
        if (before.mode === 'Ignore') expect(existing).toEqual(before.existing);
        if (before.mode === 'Remove') expect(existing.every(isOwn)).toBe(true);
      }),
      runs,
    );
  });

  test('each name gets the highest source that selects it, or else a reported collision', async () => {
    await fc.assert(
      fc.property(anySituation, (any) => {
        const before = { ...any, mode: 'Propagate' };
        const after = afterSteps(before);
        const collisions = collisionsIn(before).map(({ own }) => own);
        for (const name of 'abcd') {
          const source = before.above.find(
            (it) =>
              it.metadata.name === name && it.source && !/!child/.test(JSON.stringify(it.source)),
          );
          const found = after.find((it) => it.metadata.name === name);
          if (found && isOwn(found)) expect(collisions.includes(found)).toBe(Boolean(source));
          else expect(found?.copy.fingerprint).toBe(source?.source.digest);
        }
      }),
      runs,
    );
  });
});
