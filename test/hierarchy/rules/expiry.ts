import { ClusterRole, Namespace } from 'coppice/kube';
import { anchorAnnotations, SubnamespaceAnchor } from 'coppice/tenancy';
import { test } from 'vitest';
import {
  create,
  dryRun,
  eventsIn,
  find,
  grow,
  manifest,
  outcome,
  patch,
  setSpec,
  statusOf,
  userOf,
  vanishes,
} from '../cluster.fixture.ts';

export const expiry = (text: string | null) => ({
  metadata: { annotations: { [anchorAnnotations.expiresAt]: text } },
});
export const inSeconds = (seconds: number) =>
  expiry(new Date(Date.now() + seconds * 1000).toISOString());

export function expiryRules() {
  test('an expired subnamespace goes after a warning, once it may cascade, and an extended one stays', async ({
    expect,
  }) => {
    await grow('tenants', 'ttl', 'ttl-a', 'ttl-a-child');
    await grow('ttl', 'ttl-b', 'ttl-b-child');
    const tenant = await userOf('ttl', ['ttl']);
    const set = (name: string, change: object) =>
      tenant.patch(manifest(SubnamespaceAnchor, `ttl/${name}`), change);
    for (const name of ['ttl-a', 'ttl-b']) {
      await set(name, inSeconds(0));
      await expect
        .poll(() => eventsIn('ttl'))
        .toContain(`hnc.x-k8s.io CannotDeleteNamespace ${name}`);
    }
    await set('ttl-b', expiry('9999-12-31T23:59:59Z'));
    await setSpec('ttl', { allowCascadingDeletion: true }, tenant);

    await vanishes(SubnamespaceAnchor, 'ttl/ttl-a');
    expect(await find(Namespace, 'ttl-a-child')).toBeUndefined();
    expect(await eventsIn('ttl')).toContain('hnc.x-k8s.io Expiring ttl-a');
    expect((await find(Namespace, 'ttl-b'))?.status?.phase).toBe('Active');
  });

  test('an expiry must be a time to come, from someone who may delete the anchor', async ({
    expect,
  }) => {
    await grow('tenants', 'due', 'due-a');
    await patch(SubnamespaceAnchor, 'due/due-a', inSeconds(7200));
    const verbs = ['list', 'create', 'patch'];
    await create(ClusterRole, 'no-delete', {
      rules: [{ apiGroups: ['hnc.x-k8s.io'], resources: ['subnamespaceanchors'], verbs }],
    });
    const user = await userOf('no-delete', ['due'], 'no-delete');
    const set = (change: object) =>
      outcome(user.patch(manifest(SubnamespaceAnchor, 'due/due-a'), change, dryRun));
    const add = (fields: object) =>
      outcome(user.create(manifest(SubnamespaceAnchor, 'due/due-b', fields), dryRun));

    for (const attempt of [set, add]) {
      expect(await attempt(expiry('48h'))).toMatch(/422.*"48h", and must be a time/);
      expect(await attempt(expiry('2020-01-01T00:00:00Z'))).toMatch(/422.*has passed/);
      expect(await attempt(inSeconds(3600))).toMatch(/403.*cannot delete this anchor/);
    }
    expect(await set(inSeconds(10_000))).toBe('allowed');
    expect(await set(expiry(null))).toBe('allowed');
  });

  test('an anchor that is restored after its expiry is kept, with a warning', async ({
    expect,
  }) => {
    await grow('tenants', 'late');
    await create(SubnamespaceAnchor, 'late/late-a', inSeconds(-5));
    await expect.poll(() => eventsIn('late')).toContain('hnc.x-k8s.io ExpiryIgnored late-a');
    await expect.poll(() => statusOf('late/late-a')).toBe('Ok');
  });
}
