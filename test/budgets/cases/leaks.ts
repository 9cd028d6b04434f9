import {
  ClusterRole,
  Lease,
  Namespace,
  ResourceQuota,
  RoleBinding,
  Secret,
  ServiceAccount,
  ValidatingWebhookConfiguration,
} from 'coppice/kube';
import { SubnamespaceAnchor } from 'coppice/tenancy';
import { until } from 'coppice/testing';
import { expect, test } from 'vitest';
import {
  admin,
  appears,
  chain,
  create,
  dryRun,
  eventsIn,
  find,
  grant,
  manifest,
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
  callWebhook,
  exceeded,
  expectUsed,
  quotaIn,
  quotaName,
  quotaNamesIn,
  setBudget,
  team,
  untilAllowed,
} from '../budget.fixture.ts';

const scope = (scopeName: string) => ({ matchExpressions: [{ scopeName, operator: 'Exists' }] });

/** Makes one operation fail in the namespaces with these labels. */
function addFailingWebhook(name: string, matchLabels: object, operation: string, resource: string) {
  const webhook = {
    name: `${name}.example.com`,
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    clientConfig: { url: `${admin.server}/no-webhook-here` },
    namespaceSelector: { matchLabels },
    rules: [
      { apiGroups: [''], apiVersions: ['v1'], operations: [operation], resources: [resource] },
    ],
  };
  return create(ValidatingWebhookConfiguration, name, { webhooks: [webhook] });
}

export function leakTests() {
  test('a new limit, a new key and a lower limit each hold for the very next request', async () => {
    const user = await team('next', 'next-a', 'next-b');
    await addSecret(user, 'next-a/one');
    await setBudget('next/total', { secrets: 1 });
    expect(await addSecret(user, 'next-b/two')).toMatch(/exceeded hierarchical quota/);

    await patch(Budget, 'next/total', {
      spec: { hard: { secrets: 5, 'count/serviceaccounts': 0 } },
    });
    expect(await outcome(user.create(manifest(ServiceAccount, 'next-b/one')))).toMatch(exceeded);
    await untilAllowed(() => addSecret(user, 'next-b/two'));
    await patch(Budget, 'next/total', { spec: { hard: { secrets: 2 } } });
    expect(await addSecret(user, 'next/three')).toMatch(/exceeded hierarchical quota/);
  });

  test("a new namespace's quota is in force before the tenant is let in", async () => {
    const user = await team('fresh');
    await setBudget('fresh/total', { secrets: 1 });
    await addSecret(user, 'fresh/one');
    const firstAnswers = Array.from({ length: 6 }, async (_, n) => {
      await user.create(manifest(SubnamespaceAnchor, `fresh/fresh-${n}`));
      for (;;) {
        const answer = await addSecret(user, `fresh-${n}/early`);
        if (!answer.includes('cannot create resource')) return answer;
      }
    });
    for (const answer of await Promise.all(firstAnswers)) expect(answer).toMatch(exceeded);
  });

  test('a move takes the usage of all below it along, before the very next request', async () => {
    const user = await team('from');
    await team('to');
    await userOf('from-admin', ['to']);
    await chain('from', 'adopted-moved', 'adopted-below');
    await setBudget('from/total', { secrets: 5 });
    await setBudget('to/total', { secrets: 2 });
    await untilAllowed(() => addSecret(user, 'adopted-below/one'));
    for (const key of ['adopted-below/two', 'adopted-moved/three']) await addSecret(user, key);

    await setSpec('adopted-moved', { parent: 'to' }, user);
    expect(await addSecret(user, 'to/four')).toMatch(
      /"to": "total", requested: secrets=1, used: secrets=3,/,
    );
    expect(await addSecret(admin, 'adopted-moved/four')).toMatch(exceeded);
    await expectUsed('from/total', { secrets: '0' });
    await expectUsed('to/total', { secrets: '3' });
  });

  test("a tenant cannot change a budget's ResourceQuota, and a cluster admin's change is undone", async () => {
    const user = await team('kept', 'kept-a');
    const rules = [
      { apiGroups: [''], resources: ['resourcequotas', 'resourcequotas/status'], verbs: ['*'] },
    ];
    await create(ClusterRole, 'quota-writer', { rules });
    await create(RoleBinding, 'kept/quotas', grant('quota-writer', 'kept-admin'));
    await setBudget('kept/total', { secrets: 1 });
    await addSecret(user, 'kept-a/one');
    await until('the right to write quotas', () =>
      user.create(manifest(ResourceQuota, 'kept-a/own'), dryRun),
    );

    const quota = manifest(ResourceQuota, `kept-a/${quotaName}`);
    for (const attempt of [
      () => user.delete(quota),
      () => user.request({ method: 'DELETE', path: '/api/v1/namespaces/kept-a/resourcequotas' }),
      () => user.patch(quota, { spec: { hard: { secrets: '9' } } }),
      () => user.patch(quota, { metadata: { labels: null } }),
      () => user.patch(quota, { status: { used: { secrets: '0' } } }, { subresource: 'status' }),
      () => user.create(manifest(ResourceQuota, `kept-a/${quotaName}-taken`)),
    ])
      expect(await outcome(attempt())).toMatch(/403.*have the budget changed instead/);

    const { uid } = (await quotaIn('kept-a'))!.metadata;
    await admin.delete(quota);
    expect(await addSecret(user, 'kept/two')).toMatch(/exceeded hierarchical quota/);
    expect((await appears(ResourceQuota, `kept-a/${quotaName}`)).metadata.uid).not.toBe(uid);
    await admin.patch(quota, { metadata: { labels: null }, spec: { hard: { secrets: '9' } } });
    await expect
      .poll(() => quotaIn('kept-a'))
      .toMatchObject({
        metadata: { labels: { 'hnc.x-k8s.io/hrq': 'true' } },
        spec: { hard: { secrets: '1' } },
      });
  });

  test('the events of earlier charges never step the total back', async () => {
    const names = ['late-a', 'late-b', 'late-c'];
    const user = await team('late', ...names);
    await setBudget('late/total', { secrets: 60 });
    // Each namespace's requests follow one another, so the totals are written while charges are under way.
    const admitted = await Promise.all(
      names.map(async (namespace) => {
        let count = 0;
        while (!exceeded.test(await addSecret(user, `${namespace}/s${count}`))) count++;
        return (await admin.list(Secret, { namespace })).items.length;
      }),
    );
    expect(admitted.reduce((a, b) => a + b)).toBe(60);
  });

  test('a charge that was allowed, and then not stored, expires', async () => {
    const user = await team('lost', 'lost-a', 'lost-b');
    await setBudget('lost/total', { secrets: 1 });
    const lost = { 'kubernetes.io/metadata.name': 'lost-a' };
    await addFailingWebhook('fails-charges', lost, 'UPDATE', 'resourcequotas/status');
    const quota = manifest(ResourceQuota, `lost-a/${quotaName}`);
    await expect
      .poll(() => outcome(admin.patch(quota, {}, { subresource: 'status', ...dryRun })))
      .toMatch(/fails-charges/);

    expect(await addSecret(user, 'lost-a/one')).toMatch(/fails-charges/);
    await untilAllowed(() => addSecret(user, 'lost-b/one'));
    expect((await quotaIn('lost-a'))?.metadata.annotations).toHaveProperty([
      'coppice.dev/expired-charge',
    ]);
    await remove(ValidatingWebhookConfiguration, 'fails-charges');
  });

  test('a charge that was stored, for a create that then failed, is given back', async () => {
    const user = await team('twice', 'twice-a');
    await setBudget('twice/total', { secrets: 2 });
    await addSecret(user, 'twice/one');
    expect(await addSecret(user, 'twice/one')).toMatch(/AlreadyExists/);
    await untilAllowed(() => addSecret(user, 'twice-a/two'));
    await expect.poll(async () => (await quotaIn('twice'))?.spec?.hard).toEqual({ secrets: '2' });
  });

  test('only someone with the right in the parent writes a budget, and nobody its status', async () => {
    const user = await team('bound', 'bound-a');
    const { uid } = (await create(Secret, 'bound/owner')).metadata;
    await setBudget('bound/total', { secrets: 5 });
    const budget = manifest(Budget, 'bound/total');
    const ownerReferences = [{ apiVersion: 'v1', kind: 'Secret', name: 'owner', uid }];
    for (const attempt of [
      () => user.patch(budget, { spec: { hard: { secrets: 9 } } }),
      () => user.patch(budget, { status: { used: { secrets: '0' } } }),
      () => user.patch(budget, { metadata: { ownerReferences } }),
      () => user.delete(budget),
      () =>
        user.request({
          method: 'DELETE',
          path: '/apis/hnc.x-k8s.io/v1alpha2/namespaces/bound/hierarchicalresourcequotas',
        }),
      () => user.create(manifest(Budget, 'bound/other')),
    ])
      expect(await outcome(attempt())).toMatch(/403.*ask an admin of the parent, "tenants"/);
    expect(
      await outcome(user.delete(manifest(Lease, 'coppice-system/coppice-budget-bound'))),
    ).toMatch(/403/);

    const share = await user.create(
      manifest(Budget, 'bound-a/share', { spec: { hard: { secrets: 1 } } }),
    );
    await user.patch(share, { spec: { hard: { secrets: 2 } } });
    expect(await outcome(user.patch(share, { status: { used: { secrets: '7' } } }))).toMatch(
      /status is counted/,
    );
    await user.delete(share);
  });

  test('a call that does not come from the API server changes no ledger', async () => {
    const user = await team('called', 'called-a');
    await setBudget('called/total', { secrets: 1 });
    const quota = (await quotaIn('called-a'))!;
    const oldObject = { ...quota, metadata: { ...quota.metadata, uid: 'guessed' } };
    const object = { ...oldObject, status: { ...quota.status, used: { secrets: '1' } } };
    expect(await callWebhook('/charges', 'resourcequotas', object, oldObject)).toMatchObject({
      allowed: false,
      status: { code: 409 },
    });
    const ban = manifest(Budget, 'called/ban', { spec: { hard: { secrets: 0 } } });
    await callWebhook('/proposals/public', 'hierarchicalresourcequotas', ban);
    expect(await addSecret(user, 'called/one')).toBe('allowed');
  });

  test('a namespace cannot take its budget to a parent in which its admin has more rights', async () => {
    await team('strict');
    await chain('strict', 'adopted-held');
    await chain('strict', 'adopted-lenient');
    await setBudget('adopted-held/total', { secrets: 1 });
    const user = await userOf('mover', ['adopted-held']);
    await create(RoleBinding, 'adopted-lenient/owner', grant('admin', 'mover'));
    await until('the binding to hold', () => user.list(Secret, { namespace: 'adopted-lenient' }));
    expect(await outcome(setSpec('adopted-held', { parent: 'adopted-lenient' }, user))).toMatch(
      /holds a budget, so moving it needs the right to update hierarchicalresourcequotas in its parent "strict"/,
    );
  });

  test("scoped budgets of one name at two levels both hold, and follow a selector's edit", async () => {
    const user = await team('scoped', 'scoped-a', 'scoped-b');
    await Promise.all(
      ['scoped-a', 'scoped-b'].map((it) => appears(ServiceAccount, `${it}/default`)),
    );
    await setBudget('scoped/all', { pods: 100 });
    await setBudget('scoped/some', { pods: 1 }, scope('Terminating'));
    await setBudget('scoped-a/some', { pods: 0 }, scope('NotBestEffort'));
    expect(await quotaNamesIn('scoped-a')).toHaveLength(3);
    const brief = { activeDeadlineSeconds: 1000 };

    expect(await addPod(user, 'scoped-a/brief', {}, brief)).toBe('allowed');
    expect(await addPod(user, 'scoped-b/brief', {}, brief)).toMatch(
      /in namespace "scoped": "some"/,
    );
    expect(await addPod(user, 'scoped-a/sized', { cpu: 1 })).toMatch(exceeded);
    expect(await addPod(user, 'scoped-b/sized', { cpu: 1 })).toBe('allowed');
    // The refused Pod was charged to the unscoped quota, and must not stay so.
    await expect.poll(async () => (await quotaIn('scoped-b'))?.status?.used).toEqual({ pods: '1' });

    await patch(Budget, 'scoped/some', { spec: { scopeSelector: scope('NotTerminating') } });
    expect(await addPod(user, 'scoped-a/lasting', {})).toMatch(/in namespace "scoped": "some"/);
    await untilAllowed(() => addPod(user, 'scoped-b/brief', {}, brief));

    await remove(Budget, 'scoped/some');
    await expect.poll(() => quotaNamesIn('scoped-b')).toEqual([quotaName]);
  });

  test('a namespace whose quota cannot be written lets nobody in, and still loses revoked rights', async () => {
    const user = await team('stuck', 'stuck-a');
    await create(RoleBinding, 'stuck/guest', grant('view', 'guest'));
    await appears(RoleBinding, 'stuck-a/guest');
    await setBudget('stuck/total', { secrets: 1 });
    const children = { 'stuck.tree.hnc.x-k8s.io/depth': '1' };
    await addFailingWebhook('fails-quotas', children, 'CREATE', 'resourcequotas');
    await expect
      .poll(() => outcome(admin.create(manifest(ResourceQuota, 'stuck-a/probe'), dryRun)))
      .toMatch(/fails-quotas/);
    await remove(ResourceQuota, `stuck-a/${quotaName}`);
    await user.create(manifest(SubnamespaceAnchor, 'stuck/stuck-b'));
    await appears(Namespace, 'stuck-b');
    await expect
      .poll(async () => (await eventsIn('stuck-b')).join())
      .toContain('CannotEnforceBudget');
    expect(await find(RoleBinding, 'stuck-b/stuck-admin')).toBeUndefined();

    // Admission would wait 20 s for a new limit, and the watcher's own writes pass it by.
    const stricter = { spec: { hard: { services: 1 } } };
    await watcher.patch(manifest(Budget, 'stuck/total'), stricter);
    await expect.poll(() => eventsIn('stuck')).toContain('hnc.x-k8s.io BudgetNotInForce total');

    await remove(RoleBinding, 'stuck/guest');
    await vanishes(RoleBinding, 'stuck-a/guest');
    await remove(ValidatingWebhookConfiguration, 'fails-quotas');
    await appears(RoleBinding, 'stuck-b/stuck-admin');
  });
}
