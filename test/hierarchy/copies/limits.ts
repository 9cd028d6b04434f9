import { ConfigMap, ResourceQuota, Role, RoleBinding } from 'coppice/kube';
import { SubnamespaceAnchor } from 'coppice/tenancy';
import { test } from 'vitest';
import {
  admin,
  appears,
  create,
  dryRun,
  find,
  grant,
  grow,
  inheritedFrom,
  manifest,
  outcome,
  patch,
  remove,
  sandbox,
  statusOf,
  userOf,
  vanishes,
  watcher,
} from '../cluster.fixture.ts';
import { messagesOn } from './writes.fixture.ts';

const roleOf = (bytes: number) => ({
  rules: [
    { apiGroups: [''], resources: ['pods'], verbs: ['get'], resourceNames: ['x'.repeat(bytes)] },
  ],
});
const copiesIn = async (namespace: string) =>
  (await admin.list(Role, { namespace, labelSelector: inheritedFrom, metadataOnly: true })).items;

export function limitCases() {
  test("a tenant's sources are limited by the reconciler and at admission, and no deletion waits", async ({
    expect,
  }) => {
    await grow('tenants', 'greedy');
    const tenant = await userOf('greedy', ['greedy']);
    // With no child yet, nothing here is a source, so admission lets all 17 MB in.
    for (let index = 0; index < 17; index++)
      await tenant.create(manifest(Role, `greedy/large-${index}`, roleOf(1_000_000)));
    await create(SubnamespaceAnchor, 'greedy/greedy-a');
    await grow('tenants', 'modest', 'modest-a');
    await expect.poll(() => copiesIn('greedy-a')).toHaveLength(16);
    const copied = (await copiesIn('greedy-a')).map(({ metadata }) => metadata.name);
    const names = Array.from({ length: 17 }, (_, index) => `large-${index}`);
    const leftOut = names.find((name) => !copied.includes(name));
    await expect.poll(() => messagesOn('greedy', leftOut)).toMatch(/more than 16 MiB/);
    expect(await statusOf('greedy/greedy-a')).toBe('Missing');

    const ask = (fields: object) =>
      outcome(tenant.create(manifest(ConfigMap, 'greedy/more', fields), dryRun));
    const data = { a: 'x'.repeat(900_000) };
    expect(await ask({ data })).toMatch(/403.*"greedy".*16 MiB.*maxSourceMiBPerTenant/);
    expect(await ask({ data: { a: 'x' } })).toBe('allowed');
    const annotations = { 'propagate.hnc.x-k8s.io/none': 'true' };
    expect(await ask({ data, metadata: { annotations } })).toBe('allowed');

    await tenant.delete(manifest(Role, `greedy/${copied[0]}`));
    await vanishes(Role, `greedy-a/${copied[0]}`);
    await appears(Role, `greedy-a/${leftOut}`);
    await expect.poll(() => statusOf('greedy/greedy-a')).toBe('Ok');
    for (const name of names) if (name !== copied[0]) await remove(Role, `greedy/${name}`);
    await expect.poll(() => copiesIn('greedy-a')).toEqual([]);
  });

  test('so is their number, and a tenant at its limit still gets the quotas that are set for it', async ({
    expect,
    onTestFinished,
  }) => {
    const limitTo = (maxSourcesPerTenant: number) =>
      sandbox.upgrade({ hierarchy: { maxSourcesPerTenant } });
    await grow('tenants', 'many');
    // No other test's tenant has as many.
    const names = Array.from({ length: 31 }, (_, index) => `role-${index}`);
    await Promise.all(names.map((name) => create(Role, `many/${name}`)));
    await limitTo(30);
    onTestFinished(() => limitTo(2000));
    await grow('tenants', 'few', 'few-a');
    await Promise.all(names.slice(1).map((name) => create(Role, `few/${name}`)));
    await expect
      .poll(() => outcome(admin.create(manifest(Role, 'few/more'), dryRun)))
      .toMatch(/403.*more than 30 propagated objects.*maxSourcesPerTenant/);

    await create(SubnamespaceAnchor, 'many/many-a');
    await expect.poll(() => copiesIn('many-a')).toHaveLength(30);
    await create(ResourceQuota, 'many/it', { spec: { hard: { pods: '1' } } });
    await appears(ResourceQuota, 'many-a/it');
    expect(await copiesIn('many-a')).toHaveLength(30);
    await limitTo(2000);
    await expect.poll(() => copiesIn('many-a')).toHaveLength(31);
  });

  test('a selector that is too large is refused, and does no harm if it gets in', async ({
    expect,
  }) => {
    await grow('tenants', 'verbose', 'verbose-a');
    const select = Array.from({ length: 25_000 }, (_, index) => `!key${index}`).join();
    const metadata = { annotations: { 'propagate.hnc.x-k8s.io/select': select } };
    expect(await outcome(create(Role, 'verbose/it', { metadata }))).toMatch(/400.*limit is 4096/);

    const binding = await create(RoleBinding, 'verbose/it', grant('view', 'x'));
    await appears(RoleBinding, 'verbose-a/it');
    await watcher.update({ ...binding, metadata: { ...binding.metadata, ...metadata } });
    await expect.poll(() => messagesOn('verbose', 'it')).toMatch(/limit is 4096/);
    await patch(RoleBinding, 'verbose/it', grant('view', 'y'));
    await expect.poll(() => find(RoleBinding, 'verbose-a/it')).toMatchObject(grant('view', 'y'));
    await remove(RoleBinding, 'verbose/it');
    await vanishes(RoleBinding, 'verbose-a/it');
  });
}
