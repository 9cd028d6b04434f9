import { Lease, Namespace, ResourceQuota, Secret, ServiceAccount } from 'coppice/kube';
import { readBudgets, SubnamespaceAnchor } from 'coppice/tenancy';
import { expect, test } from 'vitest';
import {
  formatQuantity,
  parseQuantity,
} from '../../../apps/hierarchy-watcher/src/budgets/plan/quantity.ts';
import {
  admin,
  appears,
  chain,
  create,
  dryRun,
  eventsIn,
  find,
  manifest,
  metrics,
  outcome,
  patch,
  remove,
  setSpec,
  userOf,
  vanishes,
  watcher,
} from '../../hierarchy/cluster.fixture.ts';
import {
  addPod,
  addSecret,
  Budget,
  expectUsed,
  quotaIn,
  quotaName,
  quotaNamesIn,
  setBudget,
  team,
  untilAllowed,
} from '../budget.fixture.ts';

export function apiTests() {
  test('each namespace has a ResourceQuota with the lowest whole limits, until there are none', async () => {
    await team('low', 'low-a');
    await setBudget('low/outer', { secrets: 3, services: '5' });
    await setBudget('low-a/inner', { secrets: '7', services: '2', pods: '1' });

    expect(await quotaIn('low-a')).toMatchObject({
      metadata: {
        labels: { 'hnc.x-k8s.io/hrq': 'true' },
        annotations: { 'propagate.hnc.x-k8s.io/none': 'true' },
      },
      spec: { hard: { secrets: '3', services: '2', pods: '1' } },
    });
    expect((await quotaIn('low'))?.spec).toEqual({ hard: { secrets: '3', services: '5' } });
    expect(await quotaNamesIn('tenants')).toEqual([]);

    await remove(Budget, 'low/outer');
    await vanishes(ResourceQuota, `low/${quotaName}`);
    await vanishes(Lease, 'coppice-system/coppice-budget-low');
    await expect
      .poll(async () => (await quotaIn('low-a'))?.spec?.hard)
      .toEqual({ secrets: '7', services: '2', pods: '1' });
  });

  test("the sum over a subtree is limited, with HNC's message, status and columns", async () => {
    const user = await team('sum', 'sum-a', 'sum-b');
    await setBudget('sum/total', { cpu: 0.3, memory: '200Mi', 'limits.ephemeral-storage': '1Gi' });
    await Promise.all(['sum-a', 'sum-b'].map((it) => appears(ServiceAccount, `${it}/default`)));

    expect(await addPod(user, 'sum-a/one', { cpu: '150m', memory: '100Mi' })).toBe('allowed');
    expect(await addPod(user, 'sum-b/two', { cpu: '0.25', memory: '150Mi' })).toMatch(
      /403 Forbidden: .*: exceeded hierarchical quota in namespace "sum": "total", requested: cpu=250m, used: cpu=150m, limited: cpu=300m, requested: memory=150Mi, used: memory=100Mi, limited: memory=200Mi$/,
    );
    expect(await addPod(user, 'sum-b/two', { cpu: '15e-2', memory: '104857600' })).toBe('allowed');
    await expect
      .poll(async () => (await find(Budget, 'sum/total'))?.status)
      .toEqual({
        hard: { cpu: '0.3', memory: '200Mi', 'limits.ephemeral-storage': '1Gi' },
        used: { cpu: '300m', memory: '200Mi', 'limits.ephemeral-storage': '0' },
        requestsSummary: 'cpu: 300m/300m, memory: 200Mi/200Mi',
        limitsSummary: 'limits.ephemeral-storage: 0/1Gi',
      });
    const table = await user.request({
      path: '/apis/hnc.x-k8s.io/v1alpha2/namespaces/sum/hierarchicalresourcequotas',
      headers: { accept: 'application/json;as=Table;v=v1;g=meta.k8s.io' },
    });
    expect(table).toMatchObject({
      columnDefinitions: [{ name: 'Name' }, { name: 'Request' }, { name: 'Limit' }],
    });

    const labels = '{holder="sum",budget="total",resource="cpu"}';
    expect(await metrics()).toContain(`coppice_hierarchy_budget_used${labels} 0.3\n`);
    expect(await metrics()).toContain(`coppice_hierarchy_budget_hard${labels} 0.3\n`);
    await expect.poll(() => eventsIn('sum')).toContain('hnc.x-k8s.io BudgetNearlyUsed total');
  });

  test('a lowered limit evicts nothing, and stops only the keys that rise', async () => {
    const user = await team('lowered', 'lowered-a');
    for (const key of ['lowered/a', 'lowered-a/b']) await addSecret(user, key);
    await setBudget('lowered/total', { secrets: 3, 'count/serviceaccounts': 9 });
    await patch(Budget, 'lowered/total', { spec: { hard: { secrets: 1 } } });

    expect(await addSecret(user, 'lowered/c')).toMatch(/exceeded/);
    await user.create(manifest(ServiceAccount, 'lowered-a/other'));
    await expectUsed('lowered/total', { secrets: '2', 'count/serviceaccounts': '3' });
  });

  test('what a deletion frees can be used anywhere', async () => {
    const user = await team('freed', 'freed-a', 'freed-b');
    await setBudget('freed/total', { secrets: 1 });
    expect(await addSecret(user, 'freed-a/one')).toBe('allowed');
    await user.delete(manifest(Secret, 'freed-a/one'));
    await untilAllowed(() => addSecret(user, 'freed-b/one'));
    await expectUsed('freed/total', { secrets: '1' });
    await user.delete(manifest(SubnamespaceAnchor, 'freed/freed-b'));
    await expectUsed('freed/total', { secrets: '0' });
  });

  test.for([
    [{ hard: { foobar: '1' } }, /422 .*spec\.hard\[foobar\]: Invalid value/],
    [{ hard: { pods: '-1' } }, /422 .*spec\.hard\[pods\].*greater than or equal to 0/],
    [{ hard: { pods: '1.5' } }, /422 .*must be an integer/],
    [{ hard: { cpu: 'lots' } }, /422 .*"lots": must be a quantity/],
    [{ hard: { cpu: { a: 1 } } }, /422 .*must be a quantity/],
    [{ hard: { cpu: '1e999999999' } }, /422 .*must be a quantity/],
    [
      {
        hard: { pods: 1 },
        scopeSelector: { matchExpressions: [{ scopeName: 'X', operator: 'Exists' }] },
      },
      /422 .*spec\.scopeSelector/,
    ],
    [
      {
        hard: Object.fromEntries(
          Array.from({ length: 3000 }, (_, n) => [`count/a${n}.example.com`, 1]),
        ),
      },
      /422 .*more than 64 KiB/,
    ],
  ] as const)('a budget that cannot be enforced is refused (%#)', async ([spec, message]) => {
    expect(await outcome(create(Budget, 'tenants/invalid', { spec }))).toMatch(message);
  });

  test('a budget outside the trees is refused, and a dry run changes nothing', async () => {
    await create(Namespace, 'outside');
    expect(await outcome(setBudget('outside/total', { pods: 1 }))).toMatch(/outside the trees/);
    await admin.create(manifest(Budget, 'tenants/tried', { spec: { hard: { pods: 0 } } }), dryRun);
    expect(await quotaNamesIn('tenants')).toEqual([]);
  });

  test('quantities are read and written as the API server does', async () => {
    const numbers = [
      '0',
      '1',
      '+7',
      '007',
      '1.5',
      '.25',
      '3.',
      '1000',
      '1023',
      '1024',
      '0.125',
      '123456789.123',
    ];
    const suffixes = ['', 'k', 'M', 'G', 'Ki', 'Mi', 'Gi', 'Ti', 'e0', 'e3', 'E+4', 'e7'];
    const texts = [
      ...numbers.flatMap((number) => suffixes.map((suffix) => number + suffix)),
      ...[
        '1500m',
        '2000000u',
        '3000000n',
        '12e-3',
        '9007199254740993',
        '7Ei',
        '9Ei',
        '2P',
        '9E',
        '1e30',
        ' 5 ',
      ],
    ];
    const hard = Object.fromEntries(texts.map((text, n) => [`requests.hugepages-${n}`, text]));
    const quota = {
      ...ResourceQuota,
      metadata: { namespace: 'default', name: 'q' },
      spec: { hard },
    };
    const stored = (await admin.create(quota, dryRun)).spec.hard;
    for (const [key, text] of Object.entries(hard)) {
      const ours = parseQuantity(text);
      expect(ours?.nanos, text).toBe(parseQuantity(stored[key])?.nanos);
      // The server keeps a spelling that it takes for canonical.
      if (/^[1-9]/.test(stored[key] ?? '') && stored[key] !== text)
        expect(ours && formatQuantity(ours), text).toBe(stored[key]);
    }
  });

  test('a tenant reads the budgets that bind it, and the totals where it has rights', async () => {
    const user = await team('read', 'read-a');
    await setBudget('read/total', { secrets: 4 });
    await user.create(manifest(Budget, 'read-a/share', { spec: { hard: { secrets: 2 } } }));
    await expectUsed('read-a/share', { secrets: '0' });
    const viewer = await userOf('read-viewer', ['read-a'], 'view');
    expect(await readBudgets(viewer, 'read-a')).toEqual([
      { namespace: 'read', name: 'total', hard: { secrets: '4' } },
      { namespace: 'read-a', name: 'share', hard: { secrets: '2' }, used: { secrets: '0' } },
    ]);
  });

  test('a namespace on its own can hold a budget, and a namespace that leaves it is freed', async () => {
    await create(Namespace, 'adopted-alone');
    await setBudget('adopted-alone/total', { secrets: 0 });
    expect(await addSecret(admin, 'adopted-alone/one')).toMatch(/exceeded/);
    await chain('adopted-alone', 'adopted-child');
    await setSpec('adopted-child', { parent: '' });
    await vanishes(ResourceQuota, `adopted-child/${quotaName}`);
    await remove(Budget, 'adopted-alone/total');
    await vanishes(ResourceQuota, `adopted-alone/${quotaName}`);
  });

  test('restored budgets and quotas are taken back, whichever comes first', async () => {
    const user = await team('restored', 'restored-a');
    await setBudget('restored/total', { secrets: 1 });
    await addSecret(user, 'restored/one');
    await expectUsed('restored/total', { secrets: '1' });
    const [budget, quota] = [await find(Budget, 'restored/total'), await quotaIn('restored-a')].map(
      (it) => {
        const { namespace, name, labels, annotations } = it!.metadata;
        return { ...it!, metadata: { namespace, name, labels, annotations } };
      },
    );
    await remove(Budget, 'restored/total');
    await vanishes(ResourceQuota, `restored-a/${quotaName}`);

    for (const object of [quota!, budget!]) await admin.create(object);
    expect(await addSecret(user, 'restored-a/two')).toMatch(/exceeded hierarchical quota/);
    await admin.apply({ ...quota!, spec: { hard: { secrets: '9' } } });
    await expect
      .poll(async () => (await quotaIn('restored-a'))?.spec?.hard)
      .toEqual({ secrets: '1' });
  });

  test('the watcher reads no other quota across the cluster, and writes none outside the trees', async () => {
    expect(await outcome(watcher.list(ResourceQuota))).toMatch(/403/);
    for (const namespace of ['default', 'coppice-system']) {
      const quota = manifest(ResourceQuota, `${namespace}/${quotaName}`);
      expect(await outcome(watcher.create(quota))).toMatch(/403/);
    }
  });
}
