import { CustomResourceDefinition, kindOf, Role } from 'coppice/kube';
import { HNCConfiguration } from 'coppice/tenancy';
import { until } from 'coppice/testing';
import { test } from 'vitest';
import {
  appears,
  configure,
  create,
  dryRun,
  eventsIn,
  find,
  flush,
  grow,
  manifest,
  outcome,
  patch,
  remove,
  sandbox,
  userOf,
  vanishes,
  watcher,
  watcherUser,
} from '../cluster.fixture.ts';

export const standardResources = [
  ...['configmaps', 'secrets', 'limitranges', 'resourcequotas'].map((resource) => ({ resource })),
  { group: 'networking.k8s.io', resource: 'networkpolicies' },
];

const group = 'test.coppice.dev';
const Widget = kindOf(`${group}/v1`, 'Widget');
const widgets = (mode: string) => [{ group, resource: 'widgets', mode }];
const status = async () => (await find(HNCConfiguration, 'config'))?.status;

export function modeRules() {
  test('a custom kind goes through the four modes with no restart', async ({ expect }) => {
    const schema = {
      openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
    };
    await create(CustomResourceDefinition, `widgets.${group}`, {
      spec: {
        ...{ group, scope: 'Namespaced', names: { kind: 'Widget', plural: 'widgets' } },
        versions: [{ name: 'v1', served: true, storage: true, schema }],
      },
    });
    await grow('tenants', 'mode', 'mode-a');
    await until('the kind to be served', () =>
      create(Widget, 'mode/plain', { spec: 1, status: 1 }),
    );
    const annotations = { 'propagate.hnc.x-k8s.io/all': 'true' };
    await create(Widget, 'mode/chosen', { metadata: { annotations } });

    await create(Widget, 'mode-a/plain');
    await expect(configure(widgets('Propagate'))).rejects.toThrow(
      /409.*Widget "plain" in "mode-a"/,
    );
    await configure(widgets('AllowPropagate'));
    await appears(Widget, 'mode-a/chosen');
    await remove(Widget, 'mode-a/plain');
    await create(Widget, 'mode/later', { metadata: { annotations } });
    await appears(Widget, 'mode-a/later');
    expect(await find(Widget, 'mode-a/plain')).toBeUndefined();

    await configure(widgets('Propagate'));
    expect(await appears(Widget, 'mode-a/plain')).not.toHaveProperty('status');
    await expect
      .poll(async () => (await status())?.resources)
      .toContainEqual({
        ...{ group, version: 'v1', resource: 'widgets', mode: 'Propagate' },
        ...{ numSourceObjects: 3, numPropagatedObjects: 3 },
      });
    const insider = await userOf('mode-insider', ['mode-a'], 'cluster-admin');
    const tryDelete = () => outcome(insider.delete(manifest(Widget, 'mode-a/plain'), dryRun));
    await expect.poll(tryDelete).toMatch(/is inherited/);

    // An operator records the kinds of a copy's children on it, whatever its source's record says.
    const record = (kinds: string, key = 'op.widget.children.coppice.dev/kinds') => ({
      metadata: { annotations: { [key]: kinds } },
    });
    const annotate = (change: object) =>
      outcome(insider.patch(manifest(Widget, 'mode-a/plain'), change));
    expect(await annotate(record('services', 'other'))).toMatch(/is inherited/);
    expect(await annotate(record('services'))).toBe('allowed');
    await patch(Widget, 'mode/plain', { ...record('configmaps'), spec: 3 });
    await expect
      .poll(() => find(Widget, 'mode-a/plain'))
      .toMatchObject({ ...record('services'), spec: 3 });

    // An operator's finalizer holds a copy, which is then reported and still kept up to date.
    await patch(Widget, 'mode-a/later', { metadata: { finalizers: ['example.com/x'] } });
    await remove(Widget, 'mode/later');
    await expect.poll(() => eventsIn('mode-a')).toContain('hnc.x-k8s.io CannotUpdateObject later');
    await create(Widget, 'mode/later', { spec: 2 });
    await expect.poll(() => find(Widget, 'mode-a/later')).toMatchObject({ spec: 2 });

    const lists = (await sandbox.plane.auditEvents({ user: watcherUser })).filter(
      (it) => it.objectRef?.resource === 'widgets',
    );
    expect(lists.map((it) => it.objectRef?.namespace)).not.toContain(undefined);

    await configure(widgets('Ignore'));
    await remove(Widget, 'mode/plain');
    await flush(Role, 'mode', 'mode-a');
    await expect.poll(tryDelete).toBe('allowed');

    await configure(widgets('Remove'));
    await Promise.all([vanishes(Widget, 'mode-a/plain'), vanishes(Widget, 'mode-a/chosen')]);
    expect(await find(Widget, 'mode/chosen')).toBeDefined();
  });

  test('faulty entries are refused, and reported if they get in', async ({ expect }) => {
    const faults = [
      [{ resource: 'nothings' }, /no kind "nothings"/],
      [{ resource: 'nodes' }, /cluster-scoped/],
      [{ resource: 'pod' }, /more than once/],
      [{ resource: 'bindings' }, /cannot be listed/],
      [{ group: 'rbac.authorization.k8s.io', resource: 'roles' }, /always propagated/],
    ] as const;
    const pods = { resource: 'pods', mode: 'Ignore' };
    for (const [entry, refusal] of faults) {
      expect(
        await outcome(patch(HNCConfiguration, 'config', { spec: { resources: [pods, entry] } })),
      ).toMatch(refusal);
    }
    expect(await outcome(create(HNCConfiguration, 'other'))).toMatch(/422.*"config"/);

    const spec = { resources: [pods, ...faults.map(([entry]) => entry)] };
    await until('the write', async () =>
      watcher.update({ ...(await appears(HNCConfiguration, 'config')), spec } as HNCConfiguration),
    );
    await expect
      .poll(async () =>
        (await status())?.conditions
          ?.filter(({ type }) => type === 'BadConfiguration')
          .map(({ reason }) => reason),
      )
      .toEqual([
        'ResourceNotFound',
        'ResourceNotNamespaced',
        'MultipleConfigurationsForType',
        'ResourceNotAllowed',
        'MultipleConfigurationsForType',
      ]);
  });

  test('it is made again if it is deleted', async ({ expect }) => {
    await remove(HNCConfiguration, 'config');
    await expect
      .poll(async () => (await status())?.resources?.map(({ resource }) => resource))
      .toEqual(['rolebindings', 'roles']);
  });
}
