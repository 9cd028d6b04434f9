import {
  ConfigMap,
  CustomResourceDefinition,
  Lease,
  ResourceQuota,
  Service,
  ValidatingWebhookConfiguration,
} from 'coppice/kube';
import { expect, test } from 'vitest';
import { uninstall } from '../../apps/cli/src/uninstall/index.ts';
import {
  admin,
  create,
  find,
  grow,
  outcome,
  remove,
  sandbox,
  useSandbox,
  vanishes,
} from '../hierarchy/cluster.fixture.ts';
import { leaveHncBudget } from '../migrate/cluster.fixture.ts';
import { Budget, expectUsed, quotaNamesIn, setBudget, untilAllowed } from './budget.fixture.ts';

useSandbox({ audit: false });

const app = 'hierarchy-watcher';
const crdName = 'hierarchicalresourcequotas.hnc.x-k8s.io';
const addService = (key: string) => outcome(create(Service, key, { spec: { clusterIP: 'None' } }));

test("without the CRD the trees work on, and no budget's quota is left", async () => {
  await grow('tenants', 'team');
  await setBudget('team/total', { services: 0 });
  await remove(CustomResourceDefinition, crdName);
  await vanishes(CustomResourceDefinition, crdName);
  await expect.poll(() => quotaNamesIn('team')).toEqual([]);
  await grow('team', 'app');
});

test('a plain upgrade takes over the CRD that HNC left, and the next one owns it', async () => {
  // Follow mode has nothing for budgets, like a release from before them.
  await sandbox.stopApp(app);
  await sandbox.upgrade({ hierarchy: { mode: 'follow' } });
  expect(await find(ValidatingWebhookConfiguration, 'coppice-hierarchy')).toBeUndefined();
  await leaveHncBudget(admin, 'team', []);
  await sandbox.upgrade({ hierarchy: { mode: 'manage' } });
  await sandbox.startApp(app);
  await expect
    .poll(() => find(CustomResourceDefinition, crdName))
    .toHaveProperty('spec.names.shortNames', ['hrq']);
  await expectUsed('team/budget', { services: '0' });
  for (const key of ['team/a', 'team/b', 'app/c']) await untilAllowed(() => addService(key));
  expect(await addService('app/d')).toContain('exceeded hierarchical quota');

  const { uid } = (await find(CustomResourceDefinition, crdName))!.metadata;
  await sandbox.upgrade({});
  expect(await find(ConfigMap, 'coppice-system/coppice-budget-crd')).toBeUndefined();
  expect((await find(CustomResourceDefinition, crdName))?.metadata.uid).toBe(uid);
});

test('an uninstall leaves the budgets, and nothing that enforces them or says so', async () => {
  const scopeSelector = { matchExpressions: [{ scopeName: 'BestEffort', operator: 'Exists' }] };
  await setBudget('team/scoped', { pods: 1 }, scopeSelector);
  await create(ResourceQuota, 'app/own');
  await sandbox.stopApp(app);
  await uninstall(admin, { namespace: 'coppice-system', report: () => undefined });

  expect(await find(ValidatingWebhookConfiguration, 'coppice-hierarchy')).toBeUndefined();
  expect([await quotaNamesIn('team'), await quotaNamesIn('app')]).toEqual([[], ['own']]);
  expect(await find(Lease, 'coppice-system/coppice-budget-team')).toBeUndefined();
  expect(await find(Budget, 'team/budget')).not.toHaveProperty('status');
  await untilAllowed(() => addService('app/d'));
});
