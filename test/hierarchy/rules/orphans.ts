import { Denial } from 'coppice/controller';
import { Namespace, Pod, ServiceAccount, type KubeClient } from 'coppice/kube';
import { connectRedis } from 'coppice/redis';
import { createTelemetry } from 'coppice/telemetry';
import { HierarchyConfiguration, SubnamespaceAnchor, treeScope } from 'coppice/tenancy';
import { until } from 'coppice/testing';
import { test } from 'vitest';
import { outline, readTree } from '../../../apps/cli/src/tenants/tree.ts';
import {
  admin,
  appears,
  chain,
  create,
  depth,
  dryRun,
  eventsIn,
  find,
  grow,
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
  subnamespaceOf,
  userOf,
  vanishes,
} from '../cluster.fixture.ts';
import { validating } from '../mutator.fixture.ts';

const anchor = (key: string) => manifest(SubnamespaceAnchor, key);
const hierarchy = (name: string) => manifest(HierarchyConfiguration, `${name}/hierarchy`);
const consent = (client: KubeClient, name: string, allowCascadingDeletion: boolean, options = {}) =>
  client.patch(hierarchy(name), { spec: { allowCascadingDeletion } }, options);
const annotate = (name: string, parent: string | null) =>
  patch(Namespace, name, { metadata: { annotations: { [subnamespaceOf]: parent } } });

/** Makes a tenant with a line of subnamespaces, and gives a client with the role `admin` in all. */
async function tenantWith(top: string, ...below: string[]) {
  await grow('tenants', top);
  const tenant = await userOf(top, [top]);
  await grow(top, ...below);
  return tenant;
}

/** Makes a subnamespace a full namespace. */
async function detach(parent: string, name: string) {
  await annotate(name, null);
  await until('the conflict', async () => (await statusOf(`${parent}/${name}`)) === 'Conflict');
  await remove(SubnamespaceAnchor, `${parent}/${name}`);
  await vanishes(SubnamespaceAnchor, `${parent}/${name}`);
}

/** Keeps deletions of anchors in `namespace` in admission, until `proceed` is called. */
async function delayDeletions(namespace: string) {
  const [arrived, proceeding] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
  const target = { group: 'hnc.x-k8s.io', resource: 'subnamespaceanchors', namespaces: namespace };
  const webhook = await validating({ ...target, operations: ['DELETE'] }, () => {
    arrived.resolve();
    return proceeding.promise;
  });
  return { ...{ arrived: arrived.promise, proceed: proceeding.resolve }, webhook };
}

export function orphanRules() {
  test('a cascade that has begun ends, whenever its consent is withdrawn', async ({ expect }) => {
    const tenant = await tenantWith('waver', 'waver-a', 'waver-b', 'waver-c');
    const undeletable = new Set(['waver-a', 'waver-b']);
    await using _ = await validating(
      { resource: 'namespaces', operations: ['DELETE'], namespaces: 'waver-.' },
      ({ oldObject }) => {
        if (undeletable.has(oldObject?.metadata.name ?? '')) throw new Denial('not yet');
      },
    );
    await consent(tenant, 'waver', true);
    await until('the deletion', () => tenant.delete(anchor('waver/waver-a')).then(() => true));
    const begun = /409.*the deletion of waver-a has begun/;
    await expect.poll(() => outcome(consent(tenant, 'waver', false, dryRun))).toMatch(begun);
    expect(await outcome(tenant.delete(hierarchy('waver')))).toMatch(begun);

    undeletable.delete('waver-a');
    await until('the withdrawal', () => consent(tenant, 'waver', false));
    undeletable.clear();
    await vanishes(SubnamespaceAnchor, 'waver/waver-a');
    const left = await admin.list(Namespace, { labelSelector: depth('waver') });
    expect(left.items.map(({ metadata }) => metadata.name)).toEqual(['waver']);
  });

  test('a Pod that cannot be deleted keeps no subnamespace alive below it', async ({ expect }) => {
    const tenant = await tenantWith('cling', 'cling-a', 'cling-b');
    const pods = [];
    for (const name of ['cling', 'cling-a']) {
      await create(ServiceAccount, `${name}/it`);
      const pod = manifest(Pod, `${name}/it`, {
        metadata: { finalizers: ['example.com/x'] },
        spec: { serviceAccountName: 'it', containers: [{ name: 'c', image: 'none' }] },
      });
      pods.push(await until('the Pod', () => tenant.create(pod)));
    }
    await consent(admin, 'cling', true);
    await until('the deletion', () => admin.delete(anchor('tenants/cling')).then(() => true));
    await vanishes(Namespace, 'cling-b');
    expect((await find(Namespace, 'cling-a'))?.status?.phase).toBe('Terminating');

    for (const pod of pods) await admin.patch(pod, { metadata: { finalizers: null } });
    await vanishes(SubnamespaceAnchor, 'tenants/cling');
    expect((await admin.list(Namespace, { labelSelector: depth('cling') })).items).toEqual([]);
  });

  test('a deletion that loses its consent in admission keeps the anchor, until it is given again', async ({
    expect,
  }) => {
    const tenant = await tenantWith('racer', 'racer-a', 'racer-b');
    await consent(tenant, 'racer', true);
    await until('consent', () => tenant.delete(anchor('racer/racer-a'), dryRun).then(() => true));
    const { arrived, proceed, webhook } = await delayDeletions('racer');
    await using _ = webhook;
    const deletion = tenant.delete(anchor('racer/racer-a'));
    await arrived;
    await consent(tenant, 'racer', false);
    proceed();
    await deletion;
    await expect
      .poll(() => eventsIn('racer'))
      .toContain('hnc.x-k8s.io CannotDeleteNamespace racer-a');
    expect(await find(SubnamespaceAnchor, 'racer/racer-a')).toBeDefined();
    expect(await reasonsOf('racer-a')).toEqual([]);

    await consent(tenant, 'racer', true);
    await vanishes(SubnamespaceAnchor, 'racer/racer-a');
    expect(await find(Namespace, 'racer-b')).toBeUndefined();
  });

  test('a tenant cannot take the finalizer off an anchor or a hierarchy, but can replace them', async ({
    expect,
  }) => {
    const tenant = await tenantWith('strip', 'strip-a');
    await until('the finalizer', async () => {
      return (await find(HierarchyConfiguration, 'strip/hierarchy'))?.metadata.finalizers;
    });
    for (const object of [anchor('strip/strip-a'), hierarchy('strip')]) {
      const strip = tenant.patch(object, { metadata: { finalizers: null } });
      expect(await outcome(strip)).toMatch(/403.*only a cluster admin can remove the finalizers/);
      const [before, after] = await until('the replacement', async () => {
        const { spec, metadata } = await tenant.get(object, object.metadata);
        const { resourceVersion } = metadata;
        const next = { ...object, spec, metadata: { ...object.metadata, resourceVersion } };
        return [metadata, (await tenant.update(next)).metadata];
      });
      expect(after?.finalizers).toEqual(before?.finalizers);
    }
  });

  test('an anchor that is created and deleted at once leaves no namespace', async ({ expect }) => {
    const tops = ['blink-a', 'blink-b', 'blink-c', 'blink-d'];
    await Promise.all(
      tops.map(async (top) => {
        const tenant = await tenantWith(top);
        for (const n of [1, 2, 3, 4, 5]) {
          const created = await tenant.create(anchor(`${top}/${top}${n}`));
          expect(created.metadata.finalizers).toEqual(['coppice.dev/new-anchor']);
          await tenant.delete(created);
        }
        await expect
          .poll(async () => (await admin.list(SubnamespaceAnchor, { namespace: top })).items)
          .toEqual([]);
        const { items } = await admin.list(Namespace, { labelSelector: `${depth(top)}=1` });
        expect(items).toEqual([]);
      }),
    );
  });

  test('a tenant cannot leave a full namespace with no parent, even by way of the garbage collector', async ({
    expect,
  }) => {
    const tenant = await tenantWith('strand', 'strand-a', 'strand-b');
    await chain('strand-b', 'full-stranded');
    await consent(tenant, 'strand', true);
    await expect
      .poll(() => outcome(tenant.delete(anchor('strand/strand-a'), dryRun)))
      .toMatch(/403.*full namespaces \(full-stranded\) would be left with no parent/);

    const asCollector = '--as=system:serviceaccount:kube-system:generic-garbage-collector';
    await expect(
      sandbox.plane.kubectl(['delete', 'subns', 'strand-a', '-n', 'strand', asCollector]),
    ).rejects.toThrow(/would be left with no parent/);
  });

  test("an orphan stays its tenant's, is shown, and goes with its tenant", async ({ expect }) => {
    const tenant = await tenantWith('kin', 'kin-a', 'kin-b', 'full-kin', 'kin-leaf');
    await patch(SubnamespaceAnchor, 'tenants/kin', {
      spec: { labels: [{ key: 'team', value: 'kin' }] },
    });
    await expect.poll(() => labelsOf('kin-leaf')).toMatchObject({ team: 'kin' });
    const labels = await Promise.all(['full-kin', 'kin-leaf'].map(labelsOf));
    await detach('kin-b', 'full-kin');
    await consent(admin, 'kin-a', true);
    await until('the deletion', () => admin.delete(anchor('kin/kin-a')).then(() => true));
    await vanishes(SubnamespaceAnchor, 'kin/kin-a');
    await expect.poll(() => reasonsOf('full-kin')).toEqual(['ActivitiesHalted/ParentMissing']);
    await expect
      .poll(() => reasonsOf('kin-leaf'))
      .toEqual(['ActivitiesHalted/AncestorHaltActivities']);

    await expect
      .poll(async () =>
        outline(await readTree(tenant, 'kin')).map(({ drawn, branch }) => [drawn, branch.tenant]),
      )
      .toEqual(['kin', '└── full-kin', '    └── kin-leaf'].map((drawn) => [drawn, 'kin']));
    expect(await Promise.all(['full-kin', 'kin-leaf'].map(labelsOf))).toEqual(labels);
    expect(await metrics()).toMatch(/^coppice_hierarchy_orphans [1-9]/m);
    await expect
      .poll(() => scopeOf('kin'))
      .toEqual({ kin: 'kin', 'full-kin': 'kin', 'kin-leaf': 'kin' });

    for (const name of ['kin-1', 'kin-2', 'kin-3']) await grow('kin', name);
    await expect
      .poll(() => outcome(tenant.create(anchor('full-kin/kin-4'), dryRun)))
      .toMatch(/the tenant "kin" would have 7 namespaces/);
    expect(await outcome(setSpec('full-kin', { parent: undefined }, tenant))).toMatch(
      /in "tenants", the highest ancestor/,
    );
    const neighbour = await tenantWith('no-kin');
    for (const name of ['kin-a', 'kin-b']) {
      expect(await outcome(neighbour.create(anchor(`no-kin/${name}`)))).toMatch(
        /cannot update hierarchyconfigurations in "full-kin"/,
      );
    }

    await annotate('full-kin', 'kin-b');
    await detach('kin', 'kin-1');
    await annotate('kin-1', 'kin');
    await expect
      .poll(() => reasonsOf('kin-1'))
      .toEqual(['BadConfiguration/SubnamespaceAnchorMissing']);
    await consent(admin, 'kin', true);
    await until('the deletion', () => admin.delete(anchor('tenants/kin')).then(() => true));
    await expect
      .poll(async () => (await admin.list(Namespace, { labelSelector: depth('kin') })).items)
      .toEqual([]);
  });

  test('the orphans of a full namespace need its consent, and go with it', async ({ expect }) => {
    await chain('full-elder');
    await grow('full-elder', 'elder-a', 'elder-b');
    await detach('full-elder', 'elder-a');
    await annotate('elder-a', 'elder-gone');
    await expect
      .poll(() => find(HierarchyConfiguration, 'full-elder/hierarchy'))
      .toMatchObject({
        metadata: { finalizers: ['hnc.x-k8s.io/hasSubnamespace'] },
        status: { orphans: ['elder-a'] },
      });
    expect(await outcome(remove(Namespace, 'full-elder'))).toMatch(/has subnamespaces \(elder-a\)/);
    await consent(admin, 'full-elder', true);
    await remove(Namespace, 'full-elder');
    for (const name of ['full-elder', 'elder-a', 'elder-b']) await vanishes(Namespace, name);
  });

  test('a subnamespace that was made a full one and then deleted stays deleted', async ({
    expect,
  }) => {
    await grow('tenants', 'shed', 'shed-a');
    await annotate('shed-a', null);
    await remove(Namespace, 'shed-a');
    await expect
      .poll(() => sandbox.plane.kubectl(['get', 'events', '-n', 'shed']))
      .toContain('"shed-a" was no longer this anchor');
    expect(await statusOf('shed/shed-a')).toBe('Conflict');
    expect(await find(Namespace, 'shed-a')).toBeUndefined();
  });

  test('an anchor that lost a race gets its name once that is free, but not its orphans', async ({
    expect,
  }) => {
    await grow('tenants', 'loser');
    const names = ['full-won', 'full-wanted'];
    {
      await using _ = await validating(
        { resource: 'namespaces', operations: ['CREATE'], namespaces: names.join('|') },
        ({ userInfo }) => {
          if (userInfo.username.endsWith('watcher')) throw new Denial('someone else is first');
        },
      );
      for (const name of names) {
        await create(SubnamespaceAnchor, `loser/${name}`);
        await create(Namespace, name);
        await expect.poll(() => statusOf(`loser/${name}`)).toBe('Conflict');
      }
    }
    await chain('full-wanted', 'full-left');
    for (const name of names) await remove(Namespace, name);
    await expect.poll(() => statusOf('loser/full-won')).toBe('Ok');
    expect((await appears(SubnamespaceAnchor, 'loser/full-won')).metadata.annotations).toBeFalsy();

    await expect.poll(() => reasonsOf('full-left')).toEqual(['ActivitiesHalted/ParentMissing']);
    await expect.poll(() => statusOf('loser/full-wanted')).toBe('Forbidden');
    expect(await find(Namespace, 'full-wanted')).toBeUndefined();
    await remove(SubnamespaceAnchor, 'loser/full-wanted');
    await vanishes(SubnamespaceAnchor, 'loser/full-wanted');
    await grow('loser', 'full-wanted');
    await expect.poll(() => reasonsOf('full-left')).toEqual([]);
  });
}

/** The namespaces and tenants that an operator with the scope of one subtree is given. */
async function scopeOf(subtree: string) {
  await using redis = connectRedis(sandbox.redisUrls.operator);
  using stack = new DisposableStack();
  const { signal } = stack.adopt(new AbortController(), (stop) => stop.abort());
  const scopes = treeScope({ subtrees: [subtree] })({
    redis,
    signal,
    telemetry: createTelemetry(),
  });
  for await (const scope of scopes) return Object.fromEntries(scope);
}
