import { connectRedis } from 'coppice/redis';
import { ConfigMap, Namespace, Role } from 'coppice/kube';
import { followTree, SubnamespaceAnchor } from 'coppice/tenancy';
import { test } from 'vitest';
import {
  admin,
  appears,
  chain,
  create,
  dryRun,
  find,
  grow,
  manifest,
  outcome,
  patch,
  reasonsOf,
  remove,
  sandbox,
  setSpec,
  userOf,
  vanishes,
} from '../cluster.fixture.ts';

export function deletionRules() {
  test('a subnamespace goes with its anchor, stays in the feed until then, and its name starts clean', async ({
    expect,
  }) => {
    await using redis = connectRedis(sandbox.redisUrls.operator);
    using following = new DisposableStack();
    const { signal } = following.adopt(new AbortController(), (it) => it.abort());
    const feed = followTree(redis, { signal });
    await grow('tenants', 'leaf-top', 'leaf');
    await create(Role, 'leaf/own');
    await create(ConfigMap, 'leaf/slow', { metadata: { finalizers: ['example.com/slow'] } });
    await expect.poll(() => feed.tree?.get('leaf')).toMatchObject({ parent: 'leaf-top' });
    await expect(remove(Namespace, 'leaf')).rejects.toThrow(
      'kubectl delete subns leaf -n leaf-top',
    );

    await remove(SubnamespaceAnchor, 'leaf-top/leaf');
    await vanishes(Role, 'leaf/own');
    await expect
      .poll(() => feed.tree?.get('leaf'))
      .toMatchObject({ parent: 'leaf-top', terminating: true });
    expect(await find(SubnamespaceAnchor, 'leaf-top/leaf')).toBeDefined();
    await patch(ConfigMap, 'leaf/slow', { metadata: { finalizers: null } });
    await vanishes(SubnamespaceAnchor, 'leaf-top/leaf');
    expect(await find(Namespace, 'leaf')).toBeUndefined();
    await expect.poll(() => feed.tree?.has('leaf')).toBe(false);

    await grow('leaf-top', 'leaf');
    await create(Role, 'leaf-top/own');
    await appears(Role, 'leaf/own');
  });

  test('a cascade must be allowed, and full children survive it with their copies', async ({
    expect,
  }) => {
    await grow('tenants', 'fall', 'fall-a');
    await chain('fall', 'full-survivor');
    await create(Role, 'fall/kept');
    await appears(Role, 'full-survivor/kept');
    await expect(remove(SubnamespaceAnchor, 'tenants/fall')).rejects.toThrow(
      /has children.*allowCascadingDeletion/,
    );

    await setSpec('fall', { allowCascadingDeletion: true });
    await remove(SubnamespaceAnchor, 'tenants/fall');
    await vanishes(SubnamespaceAnchor, 'tenants/fall');
    expect(await find(Namespace, 'fall-a')).toBeUndefined();
    await expect.poll(() => reasonsOf('full-survivor')).toEqual(['ActivitiesHalted/ParentMissing']);
    expect(await find(Role, 'full-survivor/kept')).toBeDefined();

    await grow('tenants', 'neighbour');
    const neighbour = await userOf('neighbour', ['neighbour']);
    expect(await outcome(neighbour.create(manifest(SubnamespaceAnchor, 'neighbour/fall')))).toMatch(
      /cannot update hierarchyconfigurations in "full-survivor"/,
    );
    await setSpec('full-survivor', { parent: 'tenants' });
    await vanishes(Role, 'full-survivor/kept');
  });

  test('a full namespace with subnamespaces can be deleted only as a cascade', async ({
    expect,
  }) => {
    await chain('full-felled-top', 'full-felled');
    await grow('full-felled', 'felled-a');
    await expect(admin.delete(manifest(Namespace, 'full-felled'), dryRun)).rejects.toThrow(
      /has subnamespaces \(felled-a\)/,
    );
    await setSpec('full-felled-top', { allowCascadingDeletion: true });
    await remove(Namespace, 'full-felled');
    await vanishes(Namespace, 'full-felled');
    expect(await find(Namespace, 'felled-a')).toBeUndefined();
  });
}
