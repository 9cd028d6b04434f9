import { expect, test } from 'vitest';
import { Moves } from './moves.ts';

test('a change reaches the descendants only if it alters their ancestry', () => {
  const moves = new Moves();
  const tree = new Map();
  const set = (name, parent?, rest = {}) => {
    tree.set(name, { name, parent, ...rest });
    return [...moves.affectedBy(tree, [name])].sort();
  };
  for (const [name, parent] of [['root'], ['a', 'root'], ['b', 'root'], ['c', 'a'], ['d', 'c']]) {
    expect(set(name, parent)).toEqual([name]);
  }
  expect(set('a', 'root', { labels: { tier: 'gold' } })).toEqual(['a']);
  expect(set('c', 'b')).toEqual(['c', 'd']);
  expect(set('a', 'b')).toEqual(['a']);
  tree.delete('c');
  expect([...moves.affectedBy(tree, ['c'])]).toEqual(['c', 'd']);
  expect(set('c', 'd')).toEqual(['c', 'd']);
});
