import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { subtreeOf } from '../tree/index.ts';
import { planWalk } from './plan.ts';

const names = [...'rabcde'];
const name = fc.constantFrom(...names);
const sighting = fc.record({
  hierarchy: fc.option(fc.record({ parent: name, children: fc.subarray(names) }), {
    nil: undefined,
  }),
  namespace: fc.constant({ uid: '1', terminating: false, ancestors: [] }),
});
const world = fc.record(Object.fromEntries(names.map((it) => [it, sighting])));
const plan = (seen, previous = new Map()) =>
  planWalk({ roots: ['r'], previous, sightingOf: (it) => seen[it] });

test('the tree is exactly what hangs from the root by links on which both sides agree', () => {
  fc.assert(
    fc.property(world, world, (before, seen) => {
      const agreed = names.flatMap((it) => {
        if (!seen[it].hierarchy) return [];
        if (it === 'r') return [[it, { name: it }]];
        const { parent } = seen[it].hierarchy;
        return seen[parent].hierarchy?.children.includes(it) ? [[it, { name: it, parent }]] : [];
      });
      const { tree, watched } = plan(seen, plan(before).tree);
      expect(new Set(tree.keys())).toEqual(subtreeOf(new Map(agreed), 'r'));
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
  const previous = new Map([['a', { name: 'a', uid: '1', parent: 'r' }]]);
  expect(plan({ r, a }, previous).tree.has('a')).toBe(stays);
});
