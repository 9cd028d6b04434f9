import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { subtreeOf, treeOf } from '../tree/index.ts';
import { planWalk, triedPerTenant } from './plan.ts';

const names = [...'rabcde'];
const name = fc.constantFrom(...names);
const observed = fc.record({
  hierarchy: fc.option(fc.record({ parent: name, children: fc.subarray(names) }), {
    nil: undefined,
  }),
  namespace: fc.constant({ uid: '1', terminating: false, ancestors: [] }),
});
const world = fc.record(Object.fromEntries(names.map((it) => [it, observed])));
const plan = (seen, previous = treeOf()) =>
  planWalk({ roots: ['r'], previous, observationOf: (it) => seen[it] });

test('the tree is exactly what hangs from the root by links on which both sides agree', async () => {
  await fc.assert(
    fc.property(world, world, (before, seen) => {
      const agreed = names.flatMap((it) => {
        if (it === 'r' && (seen.r.hierarchy || before.r.hierarchy)) return [[it, { name: it }]];
        if (!seen[it].hierarchy) return [];
        const { parent } = seen[it].hierarchy;
        return seen[parent].hierarchy?.children.includes(it) ? [[it, { name: it, parent }]] : [];
      });
      const { tree, watched } = plan(seen, plan(before).tree);
      expect(new Set(tree.keys())).toEqual(subtreeOf(treeOf(new Map(agreed).values()), 'r'));
      expect(watched.isSupersetOf(tree)).toBe(true);
      expect(plan(seen, tree).tree).toEqual(tree);
    }),
    { seed: 1, numRuns: 500 },
  );
});

const inTree = { uid: '1', terminating: false, ancestors: ['r'] };
const terminating = { uid: '1', terminating: true, ancestors: [] };

test.each([
  ['stays while its labels name the root', { namespace: inTree }, true],
  ['stays while it terminates, whatever its labels', { namespace: terminating }, true],
  ['leaves once its labels name no root', { namespace: { ...inTree, ancestors: ['x'] } }, false],
  ['leaves once it is gone', { gone: true }, false],
  ['leaves once it is lost from sight', { namespace: terminating, lost: true }, false],
  ['leaves if its name has been reused', { namespace: { ...inTree, uid: '2' } }, false],
])('a member that its parent has dropped %s', (_, a, stays) => {
  const r = { hierarchy: { children: [] }, namespace: { ...inTree, ancestors: [] } };
  const previous = treeOf([{ name: 'a', uid: '1', parent: 'r' }]);
  expect(plan({ r, a }, previous).tree.has('a')).toBe(stays);
});

const readable = (parent, children) => ({ hierarchy: { parent, children }, namespace: inTree });

test("a tenant's false children are tried a few at a time, and take no room from another's", () => {
  const invented = Array.from({ length: 1_000 }, (_, i) => `false-${i}`);
  const seen = {
    r: readable(undefined, ['a', 'b']),
    a: readable('r', invented),
    b: readable('r', ['new']),
  };
  const everTried = new Set();
  for (let round = 0; round < 8; round++) {
    const state = { roots: ['r'], previous: treeOf(), round, observationOf: (it) => seen[it] };
    const { watched, untried } = planWalk(state);
    expect([watched.size, untried]).toEqual([4 + triedPerTenant, 1_000 - triedPerTenant]);
    expect(watched).toContain('new');
    for (const it of watched) everTried.add(it);
  }
  expect(everTried.size).toBe(1_004);
});

test.each([
  ['the root refuses', { refused: true }, ['r', 'a', 'a1']],
  ['the root still lists them', readable(undefined, ['a']), ['r', 'a', 'a1']],
  ['the root has dropped them', readable(undefined, []), ['r']],
  ['the root is lost', { ...readable(undefined, ['a']), lost: true }, []],
])("of an earlier walk's nodes that refuse, when %s, the right ones stay", (_, r, stay) => {
  const nodes = [
    { name: 'a1', parent: 'a' },
    { name: 'a', parent: 'r' },
    { name: 'r' },
    { name: 'x' },
  ];
  const refused = { refused: true };
  const { tree } = plan({ r, a: refused, a1: refused, x: refused }, treeOf(nodes));
  expect([...tree.keys()]).toEqual(stay);
});

test('a terminating namespace that outlasts its parent keeps its root and its tenant', () => {
  const previous = treeOf([
    { name: 'r' },
    { name: 'a', parent: 'r' },
    { name: 'a1', parent: 'a', uid: '1' },
  ]);
  const seen = { r: readable(undefined, []), a: { gone: true }, a1: { namespace: terminating } };
  expect(plan(seen, previous).tree.get('a1')).toMatchObject({ root: 'r', tenant: 'a' });
});
