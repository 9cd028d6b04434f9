import type { Unstructured } from 'coppice/kube';
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { depth } from './forest.fixture.ts';
import { collisionsIn, planCopies, type CopyInputs, type CopyStep } from './copies.ts';
import { copyOf, originOf } from './copy.ts';

const unpropagated = { unpropagatedLabels: ['private'], unpropagatedAnnotations: ['private'] };
const labels = { [depth('child')]: '0', [depth('mid')]: '1', [depth('top')]: '2' };

function object(namespace: string, { metadata = {}, ...rest }: Record<string, unknown> = {}) {
  const named = { namespace, name: 'it', ...(metadata as object) };
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata: named, ...rest } as Unstructured;
}
const steered = (selectors: Record<string, string>) => ({
  annotations: Object.fromEntries(
    Object.entries(selectors).map(([key, value]) => [`propagate.hnc.x-k8s.io/${key}`, value]),
  ),
});
const inputs = (parts: Partial<CopyInputs>): CopyInputs => ({
  ...{ mode: 'Propagate', namespace: 'child', labels, above: [], existing: [] },
  ...parts,
});
const actions = (parts: Partial<CopyInputs>) =>
  planCopies(inputs(parts), unpropagated).map(({ action }) => action);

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
  { treeSelect: 'a,b' },
  { treeSelect: 'a,' },
  { treeSelect: 'A' },
  { none: 'yes' },
])('%j does not parse, and so neither makes nor removes a copy', (selectors) => {
  const above = [object('top', { metadata: steered(selectors) })];
  expect(actions({ above })).toEqual([]);
  expect(actions({ above, existing: [copyOf(object('top'), 'child', unpropagated)] })).toEqual([]);
});

test.each([
  { metadata: { finalizers: ['x/y'] } },
  { metadata: { name: 'kube-root-ca.crt' } },
  { metadata: { name: 'istio-ca-root-cert' } },
  { metadata: { annotations: { 'openshift.io/description': '' } } },
  { metadata: { labels: { 'cattle.io/creator': 'norman' } } },
  { kind: 'Secret', type: 'kubernetes.io/service-account-token' },
  { kind: 'Secret', type: 'helm.sh/release.v1' },
  { kind: 'RoleBinding', metadata: { name: 'coppice-hierarchy-watcher' } },
])('%j is never copied', (fields) => {
  expect(actions({ above: [object('top', fields)] })).toEqual([]);
});

test('a copy has the body and the marks, and no status, owner or stripped key', () => {
  const source = object('top', {
    metadata: {
      uid: 'u',
      ownerReferences: [{ uid: 'o' }],
      labels: { app: 'a', private: 'p', 'app.kubernetes.io/managed-by': 'Helm' },
      annotations: { note: 'n', private: 'p', ...steered({ all: 'true' }).annotations },
    },
    spec: { ingress: [{ from: [] }] },
    status: {},
  });
  expect(copyOf(source, 'child', unpropagated)).toEqual(
    object('child', {
      metadata: {
        labels: {
          app: 'a',
          'app.kubernetes.io/managed-by': 'hnc.x-k8s.io',
          'hnc.x-k8s.io/inherited-from': 'top',
        },
        annotations: { note: 'n' },
      },
      spec: { ingress: [{ from: [] }] },
    }),
  );
});

test.each([
  [{ data: { a: '1' } }, { data: { a: '2' } }, 'update'],
  [{ data: { a: '1' }, immutable: true }, { data: { a: '2' }, immutable: true }, 'replace'],
  [{ kind: 'Secret', type: 'Opaque' }, { kind: 'Secret', type: 'other' }, 'replace'],
  [{ kind: 'ResourceQuota' }, { kind: 'ResourceQuota', spec: { scopes: ['a'] } }, 'replace'],
])('going from %j to %j takes an %s', (before, after, action) => {
  const existing = [copyOf(object('top', before), 'child', unpropagated)];
  expect(actions({ above: [object('top', after)], existing })).toEqual([action]);
});

describe('whatever the objects', () => {
  const anyObject = (namespace: string, wanted: Record<string, string>[]) =>
    fc
      .record({
        name: fc.constantFrom(...'abcd'),
        labels: fc.constantFrom(...wanted),
        selectors: fc.constantFrom<Record<string, string>>(
          ...[{}, {}, { none: 'true' }, { all: 'true' }, { treeSelect: '!child' }],
        ),
        value: fc.constantFrom('1', '2'),
      })
      .map(({ name, labels, selectors, value }) =>
        object(namespace, { metadata: { name, labels, ...steered(selectors) }, data: { value } }),
      );
  const from = (origin: string) => ({ 'hnc.x-k8s.io/inherited-from': origin });
  const anyObjects = (namespace: string, ...origins: string[]) =>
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
  const isOwn = (it: Unstructured) => originOf(it) === undefined;

  function reconcileCopies(existing: readonly Unstructured[], steps: CopyStep[]) {
    const objects = new Map(existing.map((it) => [it.metadata.name, it]));
    for (const step of steps) {
      if (step.action === 'delete') objects.delete(step.existing.metadata.name);
      else objects.set(step.copy.metadata.name, step.copy);
    }
    return [...objects.values()];
  }

  test("one plan is enough, and it leaves a namespace's own objects alone", async () => {
    await fc.assert(
      fc.property(anySituation, (before) => {
        const existing = reconcileCopies(before.existing, planCopies(before, unpropagated));
        expect(planCopies({ ...before, existing }, unpropagated)).toEqual([]);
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
        const before = { ...any, mode: 'Propagate' as const };
        const after = reconcileCopies(before.existing, planCopies(before, unpropagated));
        const collisions = collisionsIn(before).map(({ own }) => own);
        for (const name of 'abcd') {
          const source = before.above.find(
            (it) =>
              it.metadata.name === name &&
              isOwn(it) &&
              !/none|!child/.test(JSON.stringify(it.metadata.annotations)),
          );
          const found = after.find((it) => it.metadata.name === name);
          if (found && isOwn(found)) expect(collisions.includes(found)).toBe(Boolean(source));
          else {
            expect([found && originOf(found), found?.data]).toEqual([
              source?.metadata.namespace,
              source?.data,
            ]);
          }
        }
      }),
      runs,
    );
  });
});
