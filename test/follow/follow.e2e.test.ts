import { systemClock } from '#base';
import {
  ClusterRoleBinding,
  ConfigMap,
  ForbiddenError,
  KubeClient,
  Namespace,
  Role,
  RoleBinding,
} from 'coppice/kube';
import { connectRedis } from 'coppice/redis';
import { HealthCheck, openScope } from 'coppice/sources';
import { createLogger, createTelemetry } from 'coppice/telemetry';
import { followTree, HierarchyConfiguration, hncTreeScope, walkTree } from 'coppice/tenancy';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { startSandbox } from '../../apps/cli/src/sandbox/index.ts';
import { coppice } from '../e2e/tenant.fixture.ts';
import { addPod, addService, checkOf, samples, startTarget } from '../health/target.fixture.ts';
import { HncStandIn } from './hnc.fixture.ts';

const root = 'tenants';
const user = 'system:serviceaccount:coppice-system:coppice-hierarchy-watcher';
const stack = new AsyncDisposableStack();
const { signal } = stack.adopt(new AbortController(), (stop) => stop.abort());
const log = createLogger({ level: 'silent' });
let sandbox, admin, hnc, feed, watcher;
/** The states that each node has been through in the feed. */
const history = new Map();

const parentOf = (name) => () => feed.tree?.get(name)?.parent;
const unconfirmed = async () =>
  (await samples(sandbox, 'hierarchy-watcher', 'coppice_tree_walk_unconfirmed_namespaces'))[0];

/** Changes reach the feed in order, so once a new child is there, the watcher has caught up. */
async function catchUp(expect, parent, name) {
  await hnc.add(parent, name);
  await expect.poll(parentOf(name)).toBe(parent);
}

/** Keeps a namespace from going, until the returned function is called. */
async function hold(namespace) {
  const metadata = { namespace, name: 'slow', finalizers: ['example.com/slow'] };
  const object = await admin.create({ ...ConfigMap, metadata });
  return () => admin.patch(object, { metadata: { finalizers: null } });
}

const rightsGone = (expect, name) =>
  expect
    .poll(() => watcher.get(Namespace, { name }).catch((error) => error))
    .toBeInstanceOf(ForbiddenError);

beforeAll(async () => {
  sandbox = stack.use(
    await startSandbox({
      apps: ['hierarchy-watcher', 'health-observer'],
      values: { hierarchy: { mode: 'follow' } },
      beforeInstall: ({ client }) => (hnc = new HncStandIn(client)).install(),
    }),
  );
  admin = sandbox.plane.client;
  const redis = stack.use(connectRedis(sandbox.redisUrls.operator));
  feed = followTree(redis, { signal, telemetry: { log } });
  feed.onChange((names) => {
    for (const name of names) {
      const node = feed.tree.get(name);
      const state = node ? (node.terminating ? 'terminating' : node.parent) : 'absent';
      history.set(name, [...(history.get(name) ?? []), state]);
    }
  });
  const account = await sandbox.plane.serviceAccount('coppice-system', 'coppice-hierarchy-watcher');
  watcher = stack.use(await KubeClient.connect({ kubeconfig: account.kubeconfig, env: {} }));
});
afterAll(() => stack.disposeAsync());

describe.concurrent('follow mode', () => {
  test('publishes namespaces to any depth, with their uids', async ({ expect }) => {
    await hnc.add(root, 'deep');
    await hnc.add('deep', 'deeper');
    await catchUp(expect, 'deeper', 'deepest');
    const { uid } = (await admin.get(Namespace, { name: 'deepest' })).metadata;
    expect(feed.tree.get('deepest')).toEqual({
      name: 'deepest',
      parent: 'deeper',
      uid,
      root,
      tenant: 'deep',
    });
    expect(feed.tree.get(root).parent).toBeUndefined();
  });

  test('waits out a burst of 50 whose RoleBindings come late', async ({ expect }) => {
    await hnc.add(root, 'burst');
    const names = Array.from({ length: 50 }, (_, i) => `burst-${i}`);
    for (const name of names) await hnc.create('burst', name);
    await expect.poll(unconfirmed).toBeGreaterThanOrEqual(50);
    await catchUp(expect, 'burst', 'not-held-up');
    expect(names.filter((name) => feed.tree.has(name))).toEqual([]);
    for (const name of names) await hnc.copyRights(name);
    await expect.poll(() => names.filter((name) => !feed.tree.has(name))).toEqual([]);
  });

  test('believes no link that only one side claims', async ({ expect }) => {
    for (const name of ['greedy', 'victim']) await catchUp(expect, root, name);
    for (const name of ['victim', 'kube-public', '../x', root]) await hnc.list('greedy', name);
    await hnc.setParent('greedy', 'victim');
    await catchUp(expect, 'greedy', 'greedy-child');
    expect(history.get('victim')).toEqual([root]);
    expect(history.get('greedy')).toEqual([root]);
    expect(feed.tree.has('kube-public')).toBe(false);
    await hnc.setParent('greedy', root);
  });

  test("is not held up by one tenant's 10,000 false children", async ({ expect }) => {
    await catchUp(expect, root, 'liar');
    const hierarchy = {
      ...HierarchyConfiguration,
      metadata: { namespace: 'liar', name: 'hierarchy' },
    };
    const children = Array.from({ length: 10_000 }, (_, i) => `false-${i}`);
    await admin.patch(hierarchy, { status: { children } });
    await expect.poll(unconfirmed).toBeGreaterThanOrEqual(10_000);
    await catchUp(expect, root, 'honest');
    await admin.patch(hierarchy, { status: null });
    const asked = (await sandbox.plane.auditEvents({ user })).map((it) => it.objectRef?.namespace);
    expect(new Set(asked.filter((it) => it?.startsWith('false-'))).size).toBeLessThan(2_000);
  });

  test('keeps a subtree through a move, and drops it when it leaves', async ({ expect }) => {
    for (const name of ['from', 'to']) await hnc.add(root, name);
    await hnc.add('from', 'mover');
    await catchUp(expect, 'mover', 'rider');
    await hnc.setParent('mover', 'to');
    await hnc.list('from', 'mover', false);
    await catchUp(expect, 'from', 'halfway');
    await hnc.list('to', 'mover');
    for (const name of ['mover', 'rider']) await hnc.label(name);
    await expect.poll(parentOf('mover')).toBe('to');
    expect(feed.tree.get('rider').tenant).toBe('to');

    await hnc.setParent('mover', undefined);
    await hnc.list('to', 'mover', false);
    for (const name of ['mover', 'rider']) await hnc.label(name);
    // A namespace is also named when an ancestor moves, with its own parent unchanged.
    const changes = () => history.get('rider').filter((state, i, all) => state !== all[i - 1]);
    await expect.poll(changes).toEqual(['mover', 'absent']);
    expect(history.get('mover')).toEqual(['from', 'to', 'absent']);
  });

  test('keeps a subtree while HNC restarts, and drops an orphan', async ({ expect }) => {
    await hnc.add(root, 'steady');
    await hnc.add('steady', 'steady-a');
    await catchUp(expect, 'steady-a', 'steady-a1');
    const recover = await hnc.restart(['steady-a1', 'steady-a', 'steady']);
    await hnc.list(root, 'steady', false);
    await catchUp(expect, root, 'during-restart');
    await recover();
    await hnc.list(root, 'steady');
    await catchUp(expect, 'steady-a1', 'steady-a2');
    expect(['steady', 'steady-a', 'steady-a1'].map((name) => history.get(name))).toEqual([
      [root],
      ['steady'],
      ['steady-a'],
    ]);

    // A parent that is really missing leaves the same marks.
    await hnc.delete('steady');
    await hnc.restart(['steady-a', 'steady-a1', 'steady-a2']);
    await expect.poll(() => feed.tree.has('steady-a2')).toBe(false);
    expect(feed.tree.has('steady-a')).toBe(false);
    await expect(coppice(sandbox.plane.kubeconfig, 'doctor')).rejects.toThrow(
      /FAULT +Trees +ActivitiesHalted\/ParentMissing on hierarchies\n(.*\n)*? +- steady-a: no parent/,
    );
  });

  test('keeps a terminating namespace, past the 403s, until it is gone', async ({ expect }) => {
    await catchUp(expect, root, 'doomed');
    const { uid } = feed.tree.get('doomed');
    const release = await hold('doomed');
    await hnc.delete('doomed');
    await rightsGone(expect, 'doomed');
    await catchUp(expect, root, 'meanwhile');
    expect(history.get('doomed')).toEqual([root, 'terminating']);
    await release();
    await expect.poll(() => feed.tree.has('doomed')).toBe(false);
    expect(await admin.find(Namespace, { name: 'doomed' })).toBeUndefined();

    await catchUp(expect, root, 'doomed');
    expect(feed.tree.get('doomed').uid).not.toBe(uid);
  });

  test('serves the health observer, whose rights HNC copies down', async (t) => {
    await hnc.add(root, 'probed');
    const target = await startTarget();
    t.onTestFinished(target.close);
    const name = { namespace: 'probed', name: 'search' };
    await addPod(admin, name);
    await addService(admin, name, target.port);
    await admin.create(checkOf(name, { interval: '1s' }));
    const health = async () => (await admin.get(HealthCheck, name)).status?.health;
    await t.expect.poll(health).toBe('Healthy');
  });

  test('a walk that may not watch polls, and gives up on what it lost sight of', async (t) => {
    const { expect } = t;
    const top = 'polled';
    await admin.create({ ...Namespace, metadata: { name: top } });
    const client = await walkerIn(top, ['get']);
    await hnc.add(top, 'polled-child');
    let skippedMs = 0;
    const clock = {
      now: () => systemClock.now() + skippedMs,
      after: (ms, callback) => systemClock.after(Math.min(ms, 200), callback),
    };
    const walk = walkTree(client, { roots: [top], signal, telemetry: { log, clock } });
    await expect.poll(() => walk.tree?.size).toBe(2);
    await hold('polled-child');
    // Its rights are kept until a poll has come round, however slow the machine.
    const metadata = { namespace: 'polled-child', name: 'walker' };
    const holdRights = async (finalizers) => {
      for (const kind of [Role, RoleBinding]) {
        await admin.patch({ ...kind, metadata }, { metadata: { finalizers } });
      }
    };
    await holdRights(['example.com/slow']);
    await hnc.delete('polled-child');
    await expect.poll(() => walk.tree.get('polled-child').terminating).toBe(true);
    await holdRights(null);
    await expect.poll(() => ((skippedMs += 120_000), walk.tree.size)).toBe(1);
  });

  test('hncTreeScope is unknown until its root is readable, then follows it', async ({
    expect,
  }) => {
    const top = 'own-tree';
    await admin.create({ ...Namespace, metadata: { name: top } });
    const { kubeconfig } = await sandbox.plane.serviceAccount(top, 'walker');
    const telemetry = createTelemetry({ log });
    const client = stack.use(await KubeClient.connect({ kubeconfig, env: {}, telemetry }));
    const scopes = openScope(hncTreeScope({ roots: [top] }), { client, signal, telemetry });
    const first = scopes.next();
    await expect.poll(() => telemetry.metrics.text()).toContain('code="403"');
    await walkerIn(top, ['get', 'watch']);
    expect((await first).value).toEqual(new Map([[top, top]]));
    await hnc.add(top, 'own-a');
    await scopes.next();
    await hnc.add('own-a', 'own-a1');
    expect((await scopes.next()).value.get('own-a1')).toBe('own-a');
  });
});

describe('follow mode, from outside', () => {
  test('takes and drops a root with no restart', async ({ expect }) => {
    const pids = sandbox.processes.map(({ pid }) => pid);
    await sandbox.upgrade({ hierarchy: { roots: [root, 'second'] } });
    await catchUp(expect, 'second', 'second-child');
    await sandbox.upgrade({ hierarchy: { roots: [root] } });
    await expect.poll(() => history.get('second-child')).toEqual(['second', 'absent']);
    expect(sandbox.processes.map(({ pid }) => pid)).toEqual(pids);
  });

  test('changes nothing in the feed by a restart, with a deletion or a 403 under way', async ({
    expect,
  }) => {
    await catchUp(expect, root, 'lingering');
    await hold('lingering');
    await hnc.delete('lingering');
    await expect.poll(() => history.get('lingering')).toEqual([root, 'terminating']);
    await admin.delete({ ...RoleBinding, metadata: { namespace: 'to', name: 'coppice-follow' } });
    const before = structuredClone(history);
    await sandbox.stopApp('hierarchy-watcher');
    // The API server can then no longer watch a Namespace from that Namespace's own version.
    await sandbox.plane.restartApiServer();
    await sandbox.startApp('hierarchy-watcher');
    await catchUp(expect, root, 'after-restart');
    expect(history).toEqual(before.set('after-restart', [root]));

    await hnc.delete('deepest');
    await expect.poll(() => history.get('deepest')).toEqual(['deeper', 'terminating', 'absent']);
  });

  test('has no ClusterRoleBinding, and writes nothing but its Lease', async ({ expect }) => {
    const { items } = await admin.list(ClusterRoleBinding);
    expect(items.filter((it) => JSON.stringify(it).includes('coppice'))).toEqual([]);
    const requests = (await sandbox.plane.auditEvents({ user })).filter((it) => it.objectRef);
    const writes = requests.filter(({ verb }) => !['get', 'list', 'watch'].includes(verb));
    expect(new Set(writes.map((it) => it.objectRef.resource))).toEqual(new Set(['leases']));
    const clusterWide = requests.filter(({ objectRef }) => !objectRef.namespace && !objectRef.name);
    expect(clusterWide).toEqual([]);
  });
});

/** A client whose only rights are a walk's, in `namespace`, with these verbs on the Namespace. */
async function walkerIn(namespace, verbs) {
  const metadata = { namespace, name: 'walker' };
  const { kubeconfig } = await sandbox.plane.serviceAccount(namespace, 'walker');
  const hierarchies = { apiGroups: ['hnc.x-k8s.io'], resources: ['hierarchyconfigurations'] };
  const rules = [
    { ...hierarchies, verbs: ['list', 'watch'] },
    { apiGroups: [''], resources: ['namespaces'], verbs },
  ];
  await admin.create({ ...Role, metadata, rules });
  await admin.create({
    ...RoleBinding,
    metadata,
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: 'walker' },
    subjects: [{ kind: 'ServiceAccount', ...metadata }],
  });
  return stack.use(await KubeClient.connect({ kubeconfig, env: {} }));
}
