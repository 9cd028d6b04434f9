import type { Resource } from 'coppice/kube';
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { anchor, anyName, anySketches, depth, forestOf } from './forest.fixture.ts';
import { parseSettings } from '../settings.ts';
import { anchorStateOf } from './anchor.ts';
import { problemsOf } from './conditions.ts';
import { planHierarchy } from './hierarchy.ts';
import { metadataPatch, planMetadata, undonePart } from './namespace-metadata.ts';
import { approversOf, moveRefusal } from './move.ts';
import { planRemoval } from './removal.ts';
import { resolveResources } from './resources.ts';

const runs = { seed: 5, numRuns: 400 };
const included = { 'hnc.x-k8s.io/included-namespace': 'true' };
const entry = (key: string, value: string) => [{ key, value }];

describe('marks', () => {
  test('the highest ancestor wins, stale marks go, and other marks stay', () => {
    const forest = forestOf({
      root: { spec: { labels: entry('team', 'high') } },
      a: { sub: 'root', anchor: { labels: entry('team', 'low'), annotations: entry('note', 'n') } },
      b: { parent: 'a', labels: { [depth('old')]: '1', 'team-old': 'x', mine: 'y' } },
    });
    expect(planMetadata(forest, 'b')).toEqual({
      labels: {
        ...{ [depth('b')]: '0', [depth('a')]: '1', [depth('root')]: '2' },
        ...{ ...included, team: 'high', mine: 'y' },
      },
      annotations: { note: 'n' },
    });
  });

  test('only what a patch sent can have been undone', () => {
    const sent = { metadata: { labels: { team: 'a', old: null }, annotations: {} } };
    const stored = (labels: Record<string, string>) =>
      forestOf({ a: { labels } }).records.namespace('a')!;
    expect(undonePart(sent, stored({ team: 'a', added: 'x' }))).toBeUndefined();
    expect(undonePart(sent, stored({ team: 'b', old: 'x', added: 'x' }))).toEqual(sent);
  });

  test('a top that is managed elsewhere hands down its own tree and managed labels', () => {
    const forest = forestOf({
      a: {
        annotations: { 'hnc.x-k8s.io/managed-by': 'other' },
        labels: { [depth('org')]: '1', team: 't' },
      },
      b: { parent: 'a' },
    });
    expect(planMetadata(forest, 'b').labels).toMatchObject({ [depth('org')]: '2', team: 't' });
  });

  test('an orphan keeps its old ancestors and its managed labels, adopted or not', () => {
    const orphan = {
      parent: 'gone',
      labels: { [depth('gone')]: '1', [depth('root')]: '2', team: 't' },
    };
    const forest = forestOf({ a: orphan, 'x-1': orphan });
    for (const name of ['a', 'x-1']) {
      expect(planMetadata(forest, name).labels).toMatchObject(orphan.labels);
    }
  });
});

test.each([
  ['a', []],
  ['cycle', ['InCycle']],
  ['under-cycle', ['AncestorHaltActivities']],
  ['orphan', ['ParentMissing']],
  ['under-system', ['IllegalParent']],
  ['under-outsider', ['IllegalParent']],
  ['x-stranded', ['IllegalParent']],
  ['x-outsider', []],
  ['x-left-out', ['OutsideTrees']],
  ['kube-child', ['OutsideTrees']],
  ['unanchored', ['SubnamespaceAnchorMissing']],
  ['marked', ['IllegalManagedLabel', 'IllegalManagedAnnotation']],
  ['bad-value', ['IllegalManagedLabel']],
])('%s has the conditions %j', (name, reasons) => {
  const forest = forestOf({
    root: {},
    a: { sub: 'root' },
    cycle: { parent: 'other' },
    other: { parent: 'cycle' },
    'under-cycle': { parent: 'cycle' },
    orphan: { parent: 'gone' },
    'under-system': { parent: 'kube-system' },
    'x-outsider': {},
    'x-left-out': { parent: 'x-outsider' },
    'kube-child': { sub: 'root' },
    'under-outsider': { parent: 'x-outsider' },
    'x-stranded': { labels: { [depth('root')]: '1' } },
    unanchored: { sub: 'root', anchor: false },
    marked: { spec: { labels: entry('no', '1'), annotations: entry('no', '1') } },
    'bad-value': { spec: { labels: entry('team', 'two words') } },
  });
  expect(problemsOf(forest, name).map(({ reason }) => reason)).toEqual(reasons);
});

test.each([
  ['root', 'new', 'Missing', undefined],
  ['root', 'a', 'Bound', undefined],
  ['b', 'a', 'Conflict', 'already exists'],
  ['root', 'x-out', 'Forbidden', 'hierarchy.adopt'],
  ['root', 'a.b', 'Forbidden', 'not a valid namespace name'],
  ['root', 'kube-new', 'Forbidden', 'excluded'],
  ['root', 'openshift-new', 'Forbidden', 'reserved'],
  ['root', 'absent-root', 'Forbidden', 'that of a root'],
  ['root', 'company', 'Forbidden', 'an external hierarchy'],
  ['root', 'powerful', 'Forbidden', 'ClusterRoleBinding "everything"'],
  ['b', 'new', 'Forbidden', 'hierarchy.maxDepth is 2'],
  ['a', 'new', 'Forbidden', 'hierarchy.maxNamespacesPerTenant is 2'],
])('an anchor in %s named %s is %s', (parent, name, state, why) => {
  const forest = forestOf(
    {
      root: {},
      a: { sub: 'root' },
      b: { sub: 'a', labels: { [depth('a')]: '1' } },
      'x-out': { sub: 'root' },
      external: {
        labels: { [depth('company')]: '1' },
        annotations: { 'hnc.x-k8s.io/managed-by': 'another' },
      },
    },
    { roots: ['root', 'absent-root'], maxDepth: 2, maxNamespacesPerTenant: 2 },
  );
  expect(anchorStateOf(forest, anchor(parent, name))).toEqual({
    state,
    why: why && expect.stringContaining(why),
  });
});

test.each([
  ['b', ['a', 'b']],
  ['a1', ['a2', 'a1']],
  ['other', ['root', 'other']],
  [undefined, ['root']],
])('moving c from under a2 to %s is for the admins of those it touches', (parent, approvers) => {
  const forest = forestOf({
    root: {},
    other: {},
    a: { parent: 'root' },
    b: { parent: 'root' },
    a1: { parent: 'a' },
    a2: { parent: 'a' },
    c: { parent: 'a2' },
  });
  expect(approversOf(forest, 'c', parent).map((it) => it.namespace)).toEqual(approvers);
});

test('an adopted top is one tenant with all its children', () => {
  const forest = forestOf(
    { top: {}, a: { sub: 'top', labels: { [depth('top')]: '1' } } },
    { maxNamespacesPerTenant: 2 },
  );
  expect(forest.tenantOf('a')).toBe('top');
  expect(anchorStateOf(forest, anchor('top', 'b')).why).toContain('"top" would have 3 namespaces');
});

test('a resource that cannot be looked up stays as it was known', async () => {
  const spec = { resources: [{ resource: 'secrets' }] };
  const { settings } = forestOf({}, { propagatableResources: spec.resources });
  const discovery = (failing?: string) => ({
    resolve: (name: unknown) =>
      name === failing
        ? Promise.reject(new Error('503'))
        : Promise.resolve({ group: '', resource: name, namespaced: true } as Resource),
  });
  const { propagated } = await resolveResources(spec, discovery(), settings);
  expect(await resolveResources(spec, discovery('secrets'), settings, propagated)).toEqual({
    propagated,
    problems: [{ type: 'OutOfSync', reason: 'Unknown', message: '503' }],
  });
});

test('faulty settings are refused by name', () => {
  const limits = { maxDepth: 1, maxNamespacesPerTenant: 1 };
  expect(() => parseSettings({ ...limits, adopt: '(' })).toThrow(/adopt/);
  expect(() => parseSettings({ ...limits, maxDepth: 0 })).toThrow(/maxDepth/);
});

describe('whatever the records', () => {
  test('one run over the members leaves nothing to write, and none of them outside', async () => {
    await fc.assert(
      fc.property(anySketches, (sketches) => {
        const before = forestOf(sketches);
        const names = Object.keys(sketches).filter(
          (name) => before.has(name) && !before.isTerminating(name),
        );
        const after = before.with(
          names.map((name) => {
            const old = before.records.namespace(name)!;
            const metadata = { ...old.metadata, ...planMetadata(before, name) };
            const hierarchy = planHierarchy(before, name) ?? before.records.hierarchy(name);
            return [name, { namespace: { ...old, metadata }, hierarchy }];
          }),
        );
        for (const name of names) {
          expect(after.has(name)).toBe(true);
          expect(
            metadataPatch(after.records.namespace(name)!, planMetadata(after, name)),
          ).toBeUndefined();
          expect(planHierarchy(after, name)).toBeUndefined();
        }
      }),
      runs,
    );
  });

  test('a move that is allowed makes no cycle and stays among the members', async () => {
    await fc.assert(
      fc.property(anySketches, anyName, anyName, (sketches, name, parent) => {
        const before = forestOf(sketches);
        if (!before.has(name) || moveRefusal(before, name, parent)) return;
        const after = forestOf({ ...sketches, [name]: { ...sketches[name], parent } });
        expect(after.ancestryOf(name).line.slice(0, 2)).toEqual([name, parent]);
        expect(after.subtreeOf(name)).not.toContain(parent);
      }),
      runs,
    );
  });

  test('an anchor deletes only its own subnamespace, and only a leaf unless that is allowed or under way', async () => {
    await fc.assert(
      fc.property(anySketches, anyName, anyName, (sketches, parent, name) => {
        const forest = forestOf(sketches);
        for (const from of [parent, sketches[name]?.sub ?? parent]) {
          if (planRemoval(forest, anchor(from, name)) !== 'delete-namespace') continue;
          const isLeaf = forest.childrenOf(name).every((child) => sketches[child]?.terminating);
          const isAllowed = forest
            .ancestryOf(name)
            .line.some((it) => sketches[it]?.spec?.allowCascadingDeletion);
          expect(sketches[name]?.sub).toBe(from);
          expect(name).not.toMatch(/^(root|kube-)/);
          const isUnderWay = forest
            .ancestryOf(from)
            .line.some((it) => sketches[it]?.terminating && sketches[it]?.deleted);
          expect(isAllowed || (sketches[from]?.terminating ? isUnderWay : isLeaf)).toBe(true);
        }
      }),
      runs,
    );
  });
});
