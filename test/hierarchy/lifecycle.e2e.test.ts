import {
  ConfigMap,
  CustomResourceDefinition,
  Lease,
  Namespace,
  Role,
  RoleBinding,
  Secret,
} from 'coppice/kube';
import { connectRedis } from 'coppice/redis';
import {
  HierarchyConfiguration,
  HNCConfiguration,
  readTree,
  SubnamespaceAnchor,
} from 'coppice/tenancy';
import { until } from 'coppice/testing';
import { expect, test } from 'vitest';
import {
  admin,
  appears,
  chain,
  create,
  depth,
  dryRun,
  find,
  flush,
  grant,
  grow,
  inheritedFrom,
  labelsOf,
  manifest,
  metrics,
  outcome,
  patch,
  reasonsOf,
  remove,
  sandbox,
  setSpec,
  statusOf,
  userOf,
  useSandbox,
  vanishes,
  watcher,
  watcherName,
  watcherUser,
} from './cluster.fixture.ts';
import { isIdle } from '../../tools/bench/hierarchy/idle.ts';
import { hncLeftOut, hncTree, shapeAsHnc } from './hnc-cluster.fixture.ts';
import { expiry, inSeconds } from './rules/expiry.ts';

// One cluster's life, in order: each test starts from where the one before left it.
useSandbox({
  replicas: 2,
  beforeInstall: shapeAsHnc,
  values: { hierarchy: { roots: ['org'] } },
  helmArgs: ['--take-ownership', '--force-conflicts'],
});

const app = 'hierarchy-watcher';

/** The watcher's writes since `from`, but for its Lease and the counts in the HNCConfiguration. */
async function writes(from = 0) {
  const events = await sandbox.plane.auditEvents({ user: watcherUser });
  return events
    .filter(({ verb }) => !['get', 'list', 'watch'].includes(verb))
    .filter(({ objectRef }) => !['leases', 'hncconfigurations'].includes(objectRef?.resource ?? ''))
    .map(({ verb, objectRef: it }) => `${verb} ${it?.resource} ${it?.namespace}/${it?.name}`)
    .slice(from);
}

async function published() {
  await using redis = connectRedis(sandbox.redisUrls.operator);
  return [...(await until('the feed', () => readTree(redis))).keys()].sort();
}

/** Waits until the watcher has counted every copy, which it can only once it has listed them all. */
async function counted(resource: string, copies: number) {
  await expect
    .poll(async () => (await find(HNCConfiguration, 'config'))?.status?.resources)
    .toContainEqual(expect.objectContaining({ resource, numPropagatedObjects: copies }));
}

/** The names of the RoleBindings in a namespace that give one of Coppice's accounts a role. */
const coppiceBindings = (namespace: string) => async () =>
  (await admin.list(RoleBinding, { namespace })).items
    .filter(({ subjects }) => subjects?.some((it) => it.namespace === 'coppice-system'))
    .map(({ metadata }) => metadata.name);

/** Waits until no run is queued or running. */
async function idle() {
  await expect.poll(async () => isIdle(await metrics())).toBe(true);
}

test("HNC's namespaces, hierarchies, anchors and copies are taken over as they are", async () => {
  await counted('configmaps', 3);
  await idle();
  await expect.poll(() => statusOf('org/powerful')).toBe('Forbidden');
  await expect.poll(() => statusOf('org/kube-system')).toBe('Forbidden');
  expect(await find(Namespace, 'powerful')).toBeUndefined();

  const ours = /coppice-|^create events|org\/(powerful|kube-system)/;
  expect((await writes()).filter((write) => !ours.test(write))).toEqual([]);
  expect(await published()).toEqual(Object.keys(hncTree).sort());
  for (const name of ['powerful', 'kube-system']) await remove(SubnamespaceAnchor, `org/${name}`);
});

test('what has dropped out at the takeover is named, with what to do', async () => {
  await expect
    .poll(async () => (await find(HNCConfiguration, 'config'))?.status?.conditions)
    .toContainEqual(
      expect.objectContaining({
        type: 'NamespaceCondition',
        message: expect.stringMatching(
          /\(OutsideTrees\) in full-of-default, kube-addons, unlisted: .*hierarchy\.roots/,
        ),
      }),
    );
});

test('the webhook is shown no object from outside the trees, whatever label HNC left there', async () => {
  const calls = async () =>
    /^apiserver_admission_webhook_request_total\{.*name="objects.*operation="UPDATE".* (\d+)$/m.exec(
      String(await admin.request({ path: '/metrics' })),
    )?.[1];
  const annotations = { 'propagate.hnc.x-k8s.io/none': 'true' };
  for (const [namespace, expected] of [
    ['bystander', undefined],
    ['app', '1'],
  ]) {
    await create(ConfigMap, `${namespace}/seen`, { metadata: { annotations } });
    await patch(ConfigMap, `${namespace}/seen`, { data: { a: '1' } });
    expect(await calls()).toBe(expected);
  }
});

test('a restart and a Redis wipe cause no write', async () => {
  await sandbox.stopApp(app);
  const before = (await writes()).length;
  await create(ConfigMap, 'team/added');
  await sandbox.startApp(app);
  await counted('configmaps', 4);
  await using redis = connectRedis(sandbox.redisUrl);
  await until('the wipe', () => redis.client.flushall());
  expect(await published()).toEqual(Object.keys(hncTree).sort());
  await idle();
  expect(await writes(before)).toEqual(['create configmaps app/added']);
});

test('subnamespaces are made while Redis is down, and published when it is back', async () => {
  await sandbox.valkey.stop();
  await grow('org', 'parent', 'child');
  await sandbox.valkey.start();
  await expect.poll(published).toContain('child');
});

test('while the watcher is down, ordinary writes go on, and copies and the fence hold; it then catches up', async () => {
  const tenant = await userOf('tenant', ['app']);
  await grow('org', 'doomed');
  await create(RoleBinding, 'team/changed', grant('view', 'x'));
  await create(Role, 'team/dropped');
  await Promise.all([appears(RoleBinding, 'app/changed'), appears(Role, 'app/dropped')]);
  await sandbox.stopApp(app);

  await tenant.create(manifest(ConfigMap, 'app/mine'));
  await create(ConfigMap, 'kube-system/mine');
  await create(Namespace, 'unrelated');
  for (const kind of [ConfigMap, RoleBinding]) {
    const copy = manifest(kind, 'app/old');
    const edit = tenant.patch(copy, { metadata: { labels: { a: 'b' } } });
    expect(await outcome(edit)).toMatch(/is inherited/);
    expect(await outcome(tenant.delete(copy))).toMatch(/is inherited/);
  }
  await tenant.create(manifest(Secret, 'app/mine'));
  await tenant.create(manifest(RoleBinding, 'app/mine', grant('view', 'x')));
  await tenant.patch(manifest(ConfigMap, 'app/mine'), { data: { a: '1' } });
  await tenant.delete(manifest(RoleBinding, 'app/mine'));
  for (const namespace of ['org', 'bystander', 'unrelated', 'coppice-system']) {
    await create(RoleBinding, `${namespace}/ordinary`, grant('view', 'x'));
    await remove(RoleBinding, `${namespace}/ordinary`);
  }
  await patch(Namespace, 'app', { metadata: { labels: { ordinary: 'yes' } } });
  const bound = await appears(RoleBinding, `app/${watcherName}`);
  const mark = { metadata: { labels: { [depth('org')]: '1' } } };
  for (const [request, refusal] of [
    [() => watcher.patch(manifest(Namespace, 'bystander'), mark), /fenced out/],
    [() => watcher.delete(manifest(Namespace, 'unlisted')), /fenced out/],
    [
      () => watcher.update({ ...bound, metadata: { name: watcherName, namespace: 'bystander' } }),
      /fenced out/,
    ],
    [() => patch(Namespace, 'unrelated', mark), /by hand/],
    [() => tenant.delete(bound), /leave it in place/],
  ] as const) {
    expect(await outcome(request())).toMatch(refusal);
  }
  const anchor = tenant.create(manifest(SubnamespaceAnchor, 'app/waits'));
  expect(await outcome(anchor)).toMatch(/failed calling webhook/);

  await remove(RoleBinding, 'team/changed');
  await create(RoleBinding, 'team/changed', grant('edit', 'x'));
  await remove(Role, 'team/dropped');
  await watcher.delete(manifest(Role, 'app/dropped'));
  const own = await create(Role, 'app/dropped');
  await Promise.all(['doomed', 'whole', 'parent'].map((name) => remove(Namespace, name)));
  await Promise.all(['doomed', 'whole'].map((name) => vanishes(Namespace, name)));
  await sandbox.startApp(app);

  await expect
    .poll(async () => (await find(RoleBinding, 'app/changed'))?.roleRef.name)
    .toBe('edit');
  await flush(Role, 'team', 'app');
  expect(await find(Role, 'app/dropped')).toEqual(own);
  await expect.poll(published).not.toContain('whole');
  await expect
    .poll(async () => (await find(HierarchyConfiguration, 'org/hierarchy'))?.status?.children)
    .not.toContain('whole');
  // The cascade that the webhook would have refused does not happen.
  await vanishes(SubnamespaceAnchor, 'parent/child');
  expect((await find(Namespace, 'child'))?.status?.phase).toBe('Active');
  // An anchor whose namespace has gone gets a new one.
  await expect.poll(() => statusOf('org/doomed')).toBe('Ok');
  await appears(ConfigMap, 'doomed/old');
});

test('an expiry outlasts a restart, and can be removed but not set while the watcher is down', async () => {
  await Promise.all([grow('org', 'brief'), grow('org', 'spared')]);
  await patch(SubnamespaceAnchor, 'org/spared', inSeconds(3600));
  await patch(SubnamespaceAnchor, 'org/brief', inSeconds(5));
  await sandbox.stopApp(app);
  const shorten = patch(SubnamespaceAnchor, 'org/spared', inSeconds(0));
  expect(await outcome(shorten)).toMatch(/failed calling webhook/);
  await patch(SubnamespaceAnchor, 'org/spared', expiry(null));
  await sandbox.startApp(app);
  await vanishes(Namespace, 'brief');
});

test('the values can require a prefix and a pattern of new names', async () => {
  const tenant = await userOf('namer', ['team']);
  const claim = (name: string, client = tenant) =>
    outcome(client.create(manifest(SubnamespaceAnchor, `team/${name}`), dryRun));
  await sandbox.upgrade({ hierarchy: { tenantPrefix: 'required', namePattern: '.*-(dev|ci)' } });
  await expect.poll(() => claim('web-dev')).toMatch(/begin with "team-".*such as "team-web-dev"/);
  await expect.poll(() => claim('team-web')).toMatch(/namePattern.*such as "team-web-dev"/);
  expect([await claim('team-web-dev'), await claim('web', admin)]).toEqual(['allowed', 'allowed']);
  expect(await statusOf('team/app')).toBe('Ok');
});

test('when the holder of the Lease is killed, the other replica takes over', async () => {
  const holder = async () =>
    (await find(Lease, `coppice-system/${watcherName}`))?.spec?.holderIdentity;
  const before = await holder();
  const leads = await Promise.all(
    sandbox.processes.map(async ({ url }) =>
      /^leader_election_master_status.* 1$/m.test(await (await fetch(`${url}/metrics`)).text()),
    ),
  );
  process.kill(sandbox.processes[leads.indexOf(true)]!.pid, 'SIGKILL');
  await until('an anchor to be admitted', () => create(SubnamespaceAnchor, 'org/after'));
  await expect.poll(() => statusOf('org/after')).toBe('Ok');
  expect(await holder()).not.toBe(before);
});

test('a replica that cannot read its settings gives the Lease up', async () => {
  const settings = 'coppice-system/coppice-hierarchy';
  const { data } = await appears(ConfigMap, settings);
  await sandbox.stopApp(app);
  await patch(ConfigMap, settings, { data: { 'settings.json': '{}' } });
  await sandbox.startApp(app, { wait: false });
  await expect
    .poll(() => sandbox.logs(app))
    .toMatch(/coppice-hierarchy.* is invalid.*giving up the Lease/);
  await patch(ConfigMap, settings, { data });
  await sandbox.startApp(app);
});

test('roots and adopt change with no restart, and removing a root revokes what was inherited below it', async () => {
  const pids = () => sandbox.processes.map(({ pid }) => pid);
  await expect.poll(pids).toHaveLength(2);
  const before = pids();
  await sandbox.upgrade({ hierarchy: { roots: ['org', 'second'], adopt: 'full-.*' } });
  await until('the root to be taken up', () => find(RoleBinding, `second/${watcherName}`));
  await until('both replicas to admit it', () => create(SubnamespaceAnchor, 'second/second-a'));
  await create(Role, 'second/kept');
  await appears(Role, 'second-a/kept');
  await expect.poll(() => statusOf('second/second-a')).toBe('Ok');
  await chain('full-a', 'full-b');
  await chain('second', 'full-c');
  await expect.poll(() => reasonsOf('full-of-default')).toContain('ActivitiesHalted/IllegalParent');
  await expect.poll(coppiceBindings('full-c')).toHaveLength(3);
  await expect.poll(coppiceBindings('second-a')).toHaveLength(3);
  for (const key of ['second/guest', 'second/held', 'second-a/own'])
    await create(RoleBinding, key, grant('view', 'x'));
  for (const key of ['second-a/guest', 'second-a/held', 'full-c/guest', 'full-c/held'])
    await appears(RoleBinding, key);
  await patch(RoleBinding, 'second-a/held', { metadata: { finalizers: ['example.com/x'] } });

  expect(pids()).toEqual(before);

  // The watcher learns of the new roots before it has seen the chart's bindings go.
  await sandbox.stopApp(app);
  await sandbox.upgrade({ hierarchy: { roots: ['org'], adopt: 'full-.*' } });
  await expect
    .poll(() => outcome(watcher.delete(manifest(Role, 'second-a/kept'), dryRun)))
    .toMatch(/fenced out/);
  const [own, guest] = await Promise.all(
    ['own', 'guest'].map((name) => appears(RoleBinding, `second-a/${name}`)),
  );
  expect(await outcome(watcher.delete(own))).toMatch(/fenced out/);
  for (const changed of [
    { ...own, subjects: [] },
    { ...guest, ...grant('view', 'y') },
  ])
    await expect.poll(() => outcome(watcher.update(changed, dryRun))).toMatch(/fenced out/);
  await sandbox.startApp(app);
  for (const name of ['second', 'second-a']) await expect.poll(coppiceBindings(name)).toEqual([]);
  await expect.poll(coppiceBindings('full-c')).toEqual([watcherName]);
  for (const key of ['second-a/guest', 'full-c/guest']) await vanishes(RoleBinding, key);
  expect(await appears(RoleBinding, 'second-a/held')).not.toHaveProperty('subjects');
  expect(await find(RoleBinding, 'second-a/own')).toEqual(own);
  expect(await labelsOf('full-c')).toHaveProperty([depth('second')]);
  for (const [name, parent] of Object.entries(hncLeftOut)) {
    expect(await labelsOf(name)).toHaveProperty([depth(parent)]);
  }
  await expect
    .poll(async () => (await find(SubnamespaceAnchor, 'second/second-a'))?.metadata.finalizers)
    .toBeUndefined();
  await expect
    .poll(async () => (await find(HierarchyConfiguration, 'second/hierarchy'))?.metadata.finalizers)
    .toBeUndefined();
  await expect.poll(published).not.toContain('second-a');
  expect((await find(Role, 'second-a/kept'))?.metadata.labels).toHaveProperty([inheritedFrom]);
  expect(await labelsOf('second-a')).toHaveProperty([depth('second')]);
  await expect
    .poll(() => outcome(admin.delete(manifest(Role, 'second-a/kept'), dryRun)))
    .toBe('allowed');

  await sandbox.upgrade({ hierarchy: { roots: ['org', 'second'] } });
  for (const key of ['second-a/guest', 'full-c/guest']) await appears(RoleBinding, key);
});

test('deleting the CRDs deletes no namespace and no copy', async () => {
  await create(Role, 'full-a/kept');
  await appears(Role, 'full-b/kept');
  await setSpec('org', { allowCascadingDeletion: true });
  await patch(HierarchyConfiguration, 'full-b/hierarchy', {
    metadata: { finalizers: ['example.com/x'] },
  });
  const before = (await writes()).length;

  await remove(CustomResourceDefinition, 'subnamespaceanchors.hnc.x-k8s.io');
  await vanishes(CustomResourceDefinition, 'subnamespaceanchors.hnc.x-k8s.io');
  await remove(CustomResourceDefinition, 'hierarchyconfigurations.hnc.x-k8s.io');
  await expect.poll(() => reasonsOf('full-b')).toEqual(['ActivitiesHalted/DeletingCRD']);
  await patch(HierarchyConfiguration, 'full-b/hierarchy', { metadata: { finalizers: null } });
  await vanishes(CustomResourceDefinition, 'hierarchyconfigurations.hnc.x-k8s.io');
  await sandbox.stopApp(app);

  expect((await writes(before)).filter((it) => /^delete|namespaces/.test(it))).toEqual([]);
  expect(await find(Role, 'full-b/kept')).toBeDefined();
  expect((await find(Namespace, 'app'))?.status?.phase).toBe('Active');
});
