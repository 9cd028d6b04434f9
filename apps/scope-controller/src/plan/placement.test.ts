import { tenancyBelow, treeOf } from 'coppice/tenancy';
import { expect, test } from 'vitest';
import { confirmedPlacement, hintedPlacement } from './placement.ts';
import { settings } from './plan.fixture.ts';

test.for([
  [['root'], ['root'], 'root'],
  [['team', 'root'], ['team', 'root'], 'team'],
  [['child', 'team', 'root'], ['child', 'team', 'root'], 'team'],
  [['team', 'root', 'above'], ['team', 'root'], 'team'],
  [['child', 'adopted'], [], 'adopted'],
] as const)(
  'labels and feed agree that %j has the subtrees %j and the tenant %s',
  ([names, subtrees, tenant]) => {
    const [name] = names;
    const labels = Object.fromEntries(
      names.map((it, depth) => [`${it}.tree.hnc.x-k8s.io/depth`, `${depth}`]),
    );
    const tree = treeOf(
      names.map((it, index) => ({
        name: it,
        parent: names[index + 1],
        ...tenancyBelow(it, names.slice(index + 1), (top) => top === 'root'),
      })),
    );
    for (const placement of [
      confirmedPlacement(
        { apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } },
        settings,
        tree,
      ),
      hintedPlacement(name, settings, tree),
    ]) {
      expect([placement.subtrees, placement.tenant]).toEqual([subtrees, tenant]);
    }
  },
);
