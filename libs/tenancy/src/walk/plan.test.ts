import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { subtreeOf, treeOf } from '../tree/index.ts';
import { planWalk, triedPerTenant } from './plan.ts';

const names = [...'rabcde'];
const name = fc.constantFrom(...names);
const observed = fc.record({
  hierarchy: fc.record({ parent: name, children: fc.subarray(names) }),
  namespace: fc.constant({ uid: '1', terminating: false, ancestors: [] }),
});
const world = fc.record(Object.fromEntries(names.map((it) => [it, observed])));
const plan = (seen, previous = treeOf()) =>
  planWalk({ roots: ['r'], previous, observationOf: (it) => seen[it] });

test('the tree is exactly what hangs from the root by links on which both sides agree, or did and the child still does', async () => {
  await fc.assert(
    fc.property(world, world, (before, seen) => {
      const previous = plan(before).tree;
      const agreed = names.flatMap((it) => {
        if (it === 'r') return [[it, { name: it }]];
        const { parent } = seen[it].hierarchy;
        const isListed = seen[parent].hierarchy.children.includes(it);
        return isListed || previous.parentOf(it) === parent ? [[it, { name: it, parent }]] : [];
      });
      const { tree, watched } = plan(seen, previous);
      expect(new Set(tree.keys())).toEqual(subtreeOf(treeOf(new Map(agreed).values()), 'r'));
      expect(watched.isSupersetOf(tree)).toBe(true);
      expect(plan(seen, tree).tree).toEqual(tree);
    }),
    { seed: 1, numRuns: 500 },
  );
});

const cutShort = { uid: '1', terminating: false, ancestors: [] };
const inTree = { uid: '1', terminating: false, ancestors: ['r'] };
const terminating = { uid: '1', terminating: true, ancestors: [] };
const naming = (parent) => ({ hierarchy: { parent, children: [] } });

test.each([
  ['stays while its labels name the root', { namespace: inTree }, true],
  ['stays while it terminates, whatever its labels', { namespace: terminating }, true],
  ['leaves once it and its labels name no root', { namespace: cutShort, ...naming('x') }, false],
  ['stays while it names its parent', { namespace: cutShort, ...naming('r') }, true],
  ['stays until its parent has been read', { namespace: cutShort }, true],
  ['leaves if it can no longer say', { namespace: cutShort, ...naming('r'), refused: true }, false],
  ['leaves once it is gone', { gone: true }, false],
  ['leaves once it is lost from sight', { namespace: terminating, lost: true }, false],
  [
    'leaves if its name has been reused',
    { namespace: { ...inTree, uid: '2' }, ...naming('r') },
    false,
  ],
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
