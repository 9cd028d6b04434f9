import { parseSelector } from 'coppice/kube';
import { expect, test } from 'vitest';
import { operatorPods } from './operator-pods.fixture.ts';
import { render } from './render.fixture.ts';

const included = { 'hnc.x-k8s.io/included-namespace': 'true' };
/** The labels of a namespace in a tree. Takes its name, and then its ancestors'. */
const inTree = (...line) => ({
  'kubernetes.io/metadata.name': line[0],
  ...included,
  ...Object.fromEntries(line.map((it, depth) => [`${it}.tree.hnc.x-k8s.io/depth`, `${depth}`])),
});
const plain = (name) => ({ 'kubernetes.io/metadata.name': name });

const roots = ['tenants', 'partners'];
const members = [
  plain('partners'),
  inTree('tenants'),
  inTree('acme', 'tenants'),
  inTree('monitoring', 'globex', 'partners'),
];

/** The policies that name a metrics port. */
async function policies(values) {
  return (await render(values)).filter(
    ({ kind, metadata }) => kind === 'NetworkPolicy' && metadata.name !== 'coppice-valkey',
  );
}

/** Whether a policy lets every pod of a namespace with these labels reach the port. */
function admits({ spec }, port, labels) {
  return spec.ingress.some(
    ({ ports, from }) =>
      ports.some((it) => it.port === port) &&
      (!from?.length || from.some((peer) => parseSelector(peer.namespaceSelector)(labels))),
  );
}

test.each([
  { hierarchy: { mode: 'manage', roots }, refused: members, admitted: [] },
  // HNC labels an orphan as it does any other namespace that it does not exclude.
  {
    hierarchy: { mode: 'follow', roots, excludedNamespaces: ['monitoring'] },
    refused: [...members, inTree('orphan'), inTree('dev', 'orphan')],
    admitted: [inTree('monitoring'), inTree('coppice-system')],
  },
  {
    hierarchy: { roots, adopt: 'team-.*', excludedNamespaces: ['watch', 'infra-.*'] },
    refused: [...members, inTree('team-a'), inTree('dev', 'team-a')],
    admitted: [inTree('watch'), inTree('coppice-system')],
  },
  { hierarchy: { roots: null, adopt: 'team-.*' }, refused: [inTree('team-a')], admitted: [] },
  { hierarchy: { roots: null }, refused: [], admitted: [] },
])('with $hierarchy, only pods outside the trees reach the metrics', async (example) => {
  const { hierarchy, refused, admitted } = example;
  const all = await policies({ hierarchy });
  expect(all).toHaveLength(4);
  for (const policy of all) {
    const scrapers = [plain('monitoring'), plain('kube-system'), ...admitted];
    expect(scrapers.filter((it) => !admits(policy, 'metrics', it))).toEqual([]);
    expect(refused.filter((it) => admits(policy, 'metrics', it))).toEqual([]);
  }
});

test('metricsFrom replaces the default, and the policies can be turned off', async () => {
  const metricsFrom = [{ ipBlock: { cidr: '192.0.2.0/24' } }];
  const all = await policies({ networkPolicy: { metricsFrom } });
  expect(all.map(({ spec }) => spec.ingress[0].from)).toEqual(Array(4).fill(metricsFrom));
  expect(await policies({ networkPolicy: { enabled: false } })).toEqual([]);
});

test("webhooksFrom limits the watcher's webhooks and the operators', and may be absent", async () => {
  const callers = async (webhooksFrom) =>
    (await policies({ networkPolicy: { webhooksFrom } }))
      .flatMap(({ spec }) => spec.ingress)
      .filter(({ ports }) => ports.some(({ port }) => port === 'webhook'))
      .map(({ from }) => from);
  const peers = [{ ipBlock: { cidr: '192.0.2.0/24' } }];
  expect(await callers(peers)).toEqual([peers, peers]);
  expect(await callers(null)).toEqual([undefined, undefined]);
});

test("the example's pods and rendered ones are covered, and their webhooks stay open", async () => {
  const policy = (await policies()).find(({ metadata }) => metadata.namespace === 'bundles-system');
  const selects = parseSelector(policy.spec.podSelector);
  for (const { metadata } of operatorPods) expect(selects(metadata.labels)).toBe(true);
  expect(admits(policy, 'webhook', inTree('acme', 'tenants'))).toBe(true);
  expect(admits(policy, 'gateway-metrics', inTree('acme', 'tenants'))).toBe(false);
  expect(admits(policy, 'gateway-metrics', plain('monitoring'))).toBe(true);
  // A pod that has not asked for the policy may serve other ports.
  expect(selects({ 'coppice.dev/operator': 'bundles' })).toBe(false);
});
