import { expect, test } from 'vitest';
import { hncSelectorError } from './hnc-selectors.ts';

const errorOf = (key, text) =>
  hncSelectorError({ metadata: { annotations: { [`propagate.hnc.x-k8s.io/${key}`]: text } } });

test.each([
  ['select', 'tier != gold'],
  ['select', 'a.tree.hnc.x-k8s.io/depth>1'],
  ['select', 'a,b<2'],
  ['select', 'a,\u00a0b'],
  ['select', 'a..b/c'],
  ['select', 'a in ('],
  ['treeSelect', ' '],
  ['treeSelect', 'a,'],
  ['treeSelect', 'a, b'],
  ['all', 'true '],
  ['none', 'yes'],
])('HNC refuses %s: %j', (key, text) => {
  expect(errorOf(key, text)).toContain(`propagate.hnc.x-k8s.io/${key} `);
});

test.each([
  ['select', ''],
  ['select', ' a=1, b==2, c in (x, y), d notin (z), e, !a-b.tree.hnc.x-k8s.io/depth\n'],
  ['treeSelect', 'a, !b, !c'],
  ['none', 'T'],
])('HNC takes %s: %j', (key, text) => {
  expect(errorOf(key, text)).toBeUndefined();
});
