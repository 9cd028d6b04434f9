import {
  ConfigMap,
  Namespace,
  Role,
  RoleBinding,
  ValidatingWebhookConfiguration,
  type Environment,
} from 'coppice/kube';
import { HierarchyConfiguration, SubnamespaceAnchor } from 'coppice/tenancy';
import { until } from 'coppice/testing';
import { expect, test } from 'vitest';
import { manageOperator } from '../../apps/hierarchy-watcher/src/operator.ts';
import { trimAnchor } from '../../apps/hierarchy-watcher/src/state/trim.ts';
import {
  admin,
  appears,
  chain,
  configure,
  create,
  dryRun,
  eventsIn,
  find,
  grant,
  grow,
  manifest,
  outcome,
  reasonsOf,
  remove,
  sandbox,
  statusOf,
  userOf,
  vanishes,
} from './cluster.fixture.ts';

const times = <T>(length: number, make: (index: number) => T) =>
  Array.from({ length }, (_, index) => make(index));
const notCopied = { annotations: { 'propagate.hnc.x-k8s.io/none': 'true' } };
const account = (namespace: string, name = 'it') => ({ kind: 'ServiceAccount', namespace, name });
const rules = (...verbs: string[]) => ({
  rules: [{ apiGroups: [''], resources: ['pods'], verbs }],
});
/** A poll of the sources would take 30 s. */
const soonerThanPolling = { timeout: 20_000 };

/** The last of these stops the sandbox's watcher. */
export function exhaustionCases(watcherEnv: () => Promise<Environment>) {
  test('keeps the finalizers and owners of its anchors, of which few are cached', async () => {
    await grow('tenants', 'wordy');
    const tenant = await userOf('wordy', ['wordy']);
    const { metadata: owner } = await create(ConfigMap, 'wordy/owner');
    const finalizers = times(2000, (index) => `example.com/finalizer-${index}`);
    const ownerReferences = [{ ...ConfigMap, name: owner.name, uid: owner.uid }];
    const fields = {
      metadata: { finalizers, ownerReferences },
      status: { status: 'x'.repeat(1e5) },
    };
    const sent = await tenant.create(manifest(SubnamespaceAnchor, 'wordy/wordy-a', fields));
    expect(JSON.stringify(trimAnchor(structuredClone(sent)).status).length).toBeLessThan(100);
    expect(trimAnchor(structuredClone(sent)).metadata.finalizers).toHaveLength(5);

    const stored = async () => (await find(SubnamespaceAnchor, 'wordy/wordy-a'))?.metadata;
    await expect.poll(() => statusOf('wordy/wordy-a')).toBe('Ok');
    expect(await stored()).toMatchObject({
      finalizers: [...finalizers, 'hnc.x-k8s.io'],
      ownerReferences: [{ uid: owner.uid }],
    });
    await tenant.delete(sent);
    await vanishes(Namespace, 'wordy-a');
    await expect.poll(async () => (await stored())?.finalizers).toEqual(finalizers);
  });

  test('is refused a long status, and a long list of managed labels', async () => {
    await grow('tenants', 'lengthy');
    const tenant = await userOf('lengthy', ['lengthy']);
    const hierarchy = await appears(HierarchyConfiguration, 'lengthy/hierarchy');
    const setChildren = (children: string[]) =>
      outcome(tenant.patch(hierarchy, { status: { children } }));
    expect(await setChildren(times(1000, String))).toMatch(/403.*status is written by Coppice/);
    expect(await setChildren(['x'.repeat(100_000)])).toMatch(/status is written by Coppice/);
    expect(await setChildren(['exported'])).toBe('allowed');

    const spec = { labels: times(1000, () => ({ key: 'team', value: 'a' })) };
    const anchor = manifest(SubnamespaceAnchor, 'lengthy/lengthy-a', { spec });
    expect(await outcome(tenant.create(anchor))).toMatch(/422.*more than 8 KiB/);
  });

  test('may leave a long part of a status as it is while it changes a short one', async () => {
    await chain('full-top', 'full-cut');
    const tenant = await userOf('cut', ['full-cut']);
    await remove(Namespace, 'full-top');
    await expect.poll(() => reasonsOf('full-cut')).toEqual(['ActivitiesHalted/ParentMissing']);
    const hierarchy = await appears(HierarchyConfiguration, 'full-cut/hierarchy');
    const setStatus = (status: object) => outcome(tenant.patch(hierarchy, { status }, dryRun));
    await expect.poll(() => setStatus({ orphans: ['other'] })).toBe('allowed');
    const conditions = hierarchy.status?.conditions?.map((it) => ({ ...it, message: 'forged' }));
    expect(await setStatus({ conditions })).toMatch(/status is written by Coppice/);
  });

  test('is parked as a whole, while its revocations arrive and its names stay reserved', async () => {
    await configure([{ resource: 'configmaps' }]);
    await grow('tenants', 'flood', 'flood-a', 'flood-b');
    await grow('tenants', 'calm', 'calm-a');
    const tenant = await userOf('flood', ['flood']);
    const make = (...args: Parameters<typeof manifest>) => tenant.create(manifest(...args));
    const guests = {
      ...grant('view', 'x'),
      subjects: [account('default', 'a'), account('default')],
    };
    const binding = await make(RoleBinding, 'flood/guests', guests);
    const role = await make(Role, 'flood/reader', rules('get', 'list'));
    const map = await make(ConfigMap, 'flood/settings', { data: { a: 'old' } });
    await make(RoleBinding, 'flood/ahead', { ...guests, subjects: [account('wanted')] });
    for (const it of [binding, role, map]) await appears(it, `flood-b/${it.metadata.name}`);

    await sandbox.stopApp('hierarchy-watcher');
    const env = await watcherEnv();
    await using running = await manageOperator({ env, tenantBytes: 200_000 }).start();
    const parked = async () =>
      (await running.telemetry.metrics.text())
        .split('\n')
        .filter((it) => it.startsWith('coppice_cache_degraded_seconds') && it.includes('"parked"'))
        .map((it) => `${/kind="(\w+)/.exec(it)?.[1]} ${/namespace="([^"]+)/.exec(it)?.[1]}`);
    await make(Role, 'flood/first');
    await appears(Role, 'flood-b/first');

    // Each of these bindings takes about 75 kB, so no namespace is over the limit on its own.
    const wide = (key: string) => {
      const subjects = times(250, (index) => account(`${key.replace('/', '-')}-${index}`));
      return make(RoleBinding, key, { ...guests, subjects, metadata: notCopied });
    };
    const flood = [await wide('flood/w0'), await wide('flood/w1'), await wide('flood-a/w0')];
    await expect.poll(parked).toEqual(['rolebindings flood']);
    await expect
      .poll(() => eventsIn('flood'))
      .toContain('coppice-hierarchy-watcher NamespaceParked flood');
    // These take about 5 kB each, and select no namespace.
    const annotations = { 'propagate.hnc.x-k8s.io/select': times(60, () => 'k'.repeat(60)).join() };
    for (const kind of [Role, ConfigMap]) {
      for (const index of times(60, String))
        flood.push(await make(kind, `flood/fill-${index}`, { metadata: { annotations } }));
    }
    await expect
      .poll(parked)
      .toEqual(expect.arrayContaining(['roles flood', 'configmaps flood', 'rolebindings flood']));

    const copyOf = (it: typeof role) => () => find(it, `flood-b/${it.metadata.name}`);
    for (const subjects of [[account('default')], [account('default', 'b')]]) {
      await tenant.patch(binding, { subjects });
      await expect.poll(copyOf(binding), soonerThanPolling).toMatchObject({ subjects });
    }
    await tenant.patch(role, rules('get'));
    await tenant.patch(map, { data: { a: 'new' } });
    await expect.poll(copyOf(role), soonerThanPolling).toMatchObject(rules('get'));
    await expect.poll(copyOf(map), soonerThanPolling).toMatchObject({ data: { a: 'new' } });
    for (const source of [binding, role, map]) {
      await tenant.delete(source);
      await expect.poll(copyOf(source), soonerThanPolling).toBeUndefined();
    }

    // It keeps out nothing that the root hands down, and its own object in a copy's place stays.
    const own = await make(Role, 'flood-a/platform', { ...rules('watch'), metadata: notCopied });
    const fromRoot = [
      await create(Role, 'tenants/platform'),
      await create(RoleBinding, 'tenants/platform', grant('view', 'x')),
      await create(ConfigMap, 'tenants/platform'),
    ];
    for (const it of fromRoot) await appears(it, 'flood-b/platform');
    await expect
      .poll(() => eventsIn('flood-a'))
      .toContain('hnc.x-k8s.io CannotUpdateObject platform');
    expect(await find(Role, 'flood-a/platform')).toEqual(own);
    for (const it of fromRoot) await admin.delete(it);
    for (const it of fromRoot) await vanishes(it, 'flood-b/platform');

    await create(RoleBinding, 'calm/later', grant('view', 'x'));
    await appears(RoleBinding, 'calm-a/later');
    expect((await parked()).filter((it) => !it.includes('flood'))).toEqual([]);
    // The API server cannot reach this watcher's webhook, so the reconciler judges the anchor.
    await admin.patch(
      manifest(ValidatingWebhookConfiguration, 'coppice-hierarchy'),
      { webhooks: [{ name: 'anchors.hierarchy.coppice.dev', failurePolicy: 'Ignore' }] },
      { type: 'strategic' },
    );
    await until('the anchor to be admitted', () => create(SubnamespaceAnchor, 'calm/wanted'));
    await expect.poll(() => statusOf('calm/wanted')).toBe('Forbidden');

    // Too much for the first list after a restart, which the anchors are waiting for.
    flood.push(await wide('flood/w2'));
    await make(RoleBinding, 'flood/meanwhile', { ...guests, subjects: [account('coveted')] });
    await running[Symbol.asyncDispose]();
    await create(SubnamespaceAnchor, 'calm/coveted');
    await using _restarted = await manageOperator({ env, tenantBytes: 200_000 }).start();
    await expect.poll(() => statusOf('calm/coveted')).toBe('Forbidden');
    await grow('calm', 'calm-b');

    for (const object of flood) await tenant.delete(object);
    await appears(RoleBinding, 'flood-b/meanwhile');
    for (const name of ['wanted', 'coveted'])
      expect(await statusOf(`calm/${name}`)).toBe('Forbidden');
  });
}
