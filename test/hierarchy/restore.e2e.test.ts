import {
  AlreadyExistsError,
  ConfigMap,
  Namespace,
  Role,
  RoleBinding,
  type Unstructured,
} from 'coppice/kube';
import {
  HierarchicalResourceQuota,
  HierarchyConfiguration,
  SubnamespaceAnchor,
} from 'coppice/tenancy';
import { until } from 'coppice/testing';
import * as fc from 'fast-check';
import pMap from 'p-map';
import { beforeAll, expect, test, vi } from 'vitest';
import { isIdle } from '../../tools/bench/hierarchy/idle.ts';
import {
  admin,
  appears,
  chain,
  configure,
  create,
  depth,
  dryRun,
  find,
  grant,
  grow,
  included,
  inheritedFrom,
  manifest,
  metrics,
  outcome,
  patch,
  remove,
  sandbox,
  setSpec,
  statusOf,
  subnamespaceOf,
  userOf,
  useSandbox,
  vanishes,
  watcherUser,
} from './cluster.fixture.ts';
import {
  afterTheirNamespaces,
  comparable,
  exportTree,
  portable,
} from './restore/export.fixture.ts';
import { inSeconds } from './rules/expiry.ts';

// Each step is about a thousand writes, which a busy machine takes minutes for.
const slowMs = 300_000;
vi.setConfig({ testTimeout: 2 * slowMs, hookTimeout: 2 * slowMs });

// Every name in the tree has its root's in it. An export is restored under the name of a root that is
// still empty, so that one control plane serves for all. Each sorts after `full-`, as the original does.
const original = 'original';
useSandbox({
  values: {
    hierarchy: {
      roots: [original, 'velero', 'reversed', 'shuffled', 'partial'],
      adopt: 'full-.*',
      managedLabels: ['tier'],
    },
  },
});

const tier = (value: string) => ({ labels: [{ key: 'tier', value }] });
const range = (length: number) => Array.from({ length }, (_, n) => n);
let exported: Unstructured[];

/** 11 namespaces, one of them a full one with a child of its own. */
async function growTenant(name: string) {
  await create(SubnamespaceAnchor, `${original}/${name}`, { spec: tier('gold') });
  await until(name, async () => (await statusOf(`${original}/${name}`)) === 'Ok');
  await create(RoleBinding, `${name}/admins`, grant('admin', name));
  await setSpec(name, { allowCascadingDeletion: true });
  await chain(name, `full-${name}`);
  await grow(`full-${name}`, `${name}-under-full`);
  await Promise.all(range(4).map((n) => grow(name, `${name}-${n}`, `${name}-${n}-leaf`)));
  await create(Role, `${name}-0/reader`);
  await create(ConfigMap, `full-${name}/shared`, { data: { of: name } });
  await patch(Namespace, `${name}-1`, { metadata: { labels: { own: 'label' } } });
  await patch(SubnamespaceAnchor, `${name}/${name}-2`, inSeconds(86_400));
  await appears(Role, `${name}-0-leaf/reader`);
  await appears(ConfigMap, `${name}-under-full/shared`);
}

beforeAll(async () => {
  await configure([{ resource: 'configmaps' }]);
  await Promise.all(range(9).map((n) => growTenant(`${original}${n}`)));
  await create(HierarchicalResourceQuota, `${original}0/total`, {
    spec: { hard: { services: '5' } },
  });
  await setSpec(original, { allowCascadingDeletion: true });
  // This reserves a name, whose anchor must be restored all the same.
  await create(RoleBinding, `${original}/ci`, {
    metadata: { annotations: { 'propagate.hnc.x-k8s.io/none': 'true' } },
    ...grant('view', ''),
    subjects: [{ kind: 'ServiceAccount', namespace: `${original}0-3`, name: 'ci' }],
  });
  const settled = async () => {
    if (!isIdle(await metrics())) return false;
    const objects = await exportTree(original);
    const listed = objects.flatMap(({ status }) => status?.children ?? []);
    const counted = objects.filter(({ status }) => status?.used);
    // The budget, and its quota in each of the tenant's namespaces.
    return (
      listed.length === 99 &&
      counted.length === 12 &&
      isIdle(await metrics()) &&
      exportTree(original)
    );
  };
  exported = await until('the tree to settle', settled, { timeoutMs: slowMs });
});

/** Has `restore` bring back the tree under `root`, and compares. */
async function check(root: string, restore: (objects: Unstructured[]) => Promise<unknown>) {
  const objects: Unstructured[] = JSON.parse(JSON.stringify(exported).replaceAll(original, root));
  expect(objects.filter(({ kind }) => kind === 'Namespace')).toHaveLength(100);
  await restore(objects);
  await expect
    .poll(async () => comparable(await exportTree(root)), { interval: 1000, timeout: slowMs })
    .toEqual(comparable(objects));
  const deletions = (await sandbox.plane.auditEvents({ user: watcherUser }))
    .filter(({ verb, objectRef }) => verb === 'delete' && objectRef?.namespace?.includes(root))
    .map(({ objectRef }) => objectRef);
  expect(deletions).toEqual([]);
}

const unlessItExists = (error: unknown) => {
  if (!(error instanceof AlreadyExistsError)) throw error;
};

test("Velero's order, which only creates and keeps no status, gives the same tree", () =>
  check('velero', async (objects) => {
    for (const ofOneKind of Map.groupBy(objects, ({ kind }) => kind).values()) {
      const restore = (object: Unstructured) =>
        admin
          .create({ ...portable(object), status: undefined }, { fieldManager: 'velero' })
          .catch(unlessItExists);
      await pMap(ofOneKind, restore, { concurrency: 4 });
    }
  }));

test('anchors first and sources last, with uids, status and managed fields, gives the same tree', () =>
  check('reversed', async (objects) => {
    const levelOf = ({ metadata: { name, namespace = name } }: Unstructured) =>
      objects.find((it) => it.kind === 'Namespace' && it.metadata.name === namespace)?.metadata
        .labels?.[depth('reversed')];
    async function restore({ metadata, ...rest }: Unstructured) {
      const object = { ...rest, metadata: { ...metadata, resourceVersion: undefined } };
      await admin.create(object).catch(async (error: unknown) => {
        unlessItExists(error);
        await admin.patch(object, portable(object));
      });
      if (object.kind === 'SubnamespaceAnchor') await appears(Namespace, metadata.name);
    }
    const restoreAll = (all: Unstructured[]) => pMap(all, restore, { concurrency: 4 });
    const isFirst = ({ kind, metadata }: Unstructured) =>
      kind === 'SubnamespaceAnchor' || (kind === 'Namespace' && metadata.name.startsWith('full-'));
    const byLevel = Object.groupBy(objects.filter(isFirst), (it) => levelOf(it) ?? '');
    for (const level of Object.values(byLevel)) {
      await restoreAll(level.filter(({ kind }) => kind === 'Namespace'));
      await restoreAll(level.filter(({ kind }) => kind !== 'Namespace'));
    }
    const rest = objects.filter((it) => !isFirst(it)).reverse();
    const isCopy = ({ metadata }: Unstructured) => metadata.labels?.[inheritedFrom];
    // These exist already, so the watcher sees no progress in them that would keep a copy waiting.
    const isMade = ({ kind }: Unstructured) =>
      ['Namespace', 'HierarchyConfiguration'].includes(kind);
    await restoreAll(rest.filter(isMade));
    await restoreAll(rest.filter(isCopy));
    await restoreAll(rest.filter((it) => !isMade(it) && !isCopy(it)));
  }));

test('a shuffled export that kubectl applies gives the same tree', () =>
  check('shuffled', async (objects) => {
    const orders = fc.shuffledSubarray(objects, { minLength: objects.length });
    const [shuffled = []] = await fc.sample(orders, { seed: 16, numRuns: 1 });
    const items = afterTheirNamespaces(shuffled, 'shuffled').map(portable);
    const input = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
    await sandbox.plane.kubectl('apply --server-side --force-conflicts -f -'.split(' '), { input });
  }));

test('a revocation in a restored tree waits for nothing', async () => {
  await remove(RoleBinding, 'velero0/admins');
  await remove(ConfigMap, 'full-velero0/shared');
  await expect
    .poll(() => find(RoleBinding, 'velero0-0-leaf/admins'), { timeout: 45_000 })
    .toBeUndefined();
  await vanishes(ConfigMap, 'velero0-under-full/shared');
  await remove(HierarchyConfiguration, 'full-velero1/hierarchy');
  await vanishes(RoleBinding, 'full-velero1/admins');
});

const copyOfBinding = (key: string) =>
  manifest(RoleBinding, key, {
    metadata: {
      labels: { [inheritedFrom]: 'partial', 'app.kubernetes.io/managed-by': 'hnc.x-k8s.io' },
    },
    ...grant('view', 'former'),
  });
const namespaceOf = (name: string) =>
  manifest(Namespace, name, {
    metadata: {
      labels: { [depth(name)]: '0', [depth('partial')]: '1', [included]: 'true' },
      annotations: { [subnamespaceOf]: 'partial' },
    },
  });

test('a restored copy grants nothing until its source is there', async () => {
  await admin.create(namespaceOf('alone'));
  const { uid } = (await admin.create(copyOfBinding('alone/former'))).metadata;
  const read = () => find(RoleBinding, 'alone/former');
  await expect.poll(read).toSatisfy((it) => it.metadata.uid === uid && !it.subjects);
  await create(RoleBinding, 'partial/former', grant('view', 'former'));
  await expect.poll(read).toMatchObject({ metadata: { uid }, subjects: [{ name: 'former' }] });
});

test('a restored anchor that had been refused its name does not take it first', async () => {
  const metadata = { annotations: { 'coppice.dev/waiting-for-name': 'true' } };
  await create(SubnamespaceAnchor, 'partial/waited', { metadata });
  await create(SubnamespaceAnchor, 'partial/refused', { status: { status: 'Forbidden' } });
  await grow('partial', 'later');
  for (const name of ['waited', 'refused']) {
    expect(await statusOf(`partial/${name}`)).toBe('Conflict');
    expect(await find(Namespace, name)).toBeUndefined();
  }
});

test('only a cluster admin can restore a Namespace or a copy', async () => {
  await grow('partial', 'user');
  const user = await userOf('user', ['user'], 'cluster-admin');
  const kubectl = (line: string) => sandbox.plane.kubectl(line.split(' '));
  await kubectl('create clusterrole founder --verb=create,patch --resource=namespaces');
  await kubectl(
    'create clusterrolebinding founder --clusterrole=founder --serviceaccount=default:user',
  );
  await expect
    .poll(() => outcome(user.create(namespaceOf('forged'), dryRun)))
    .toMatch(/cannot be set by hand/);
  expect(await outcome(user.create(copyOfBinding('user/forged')))).toMatch(/only inherited/);
  const record = { metadata: { annotations: { 'coppice.hnc.x-k8s.io/sent': '{}' } } };
  const copy = manifest(RoleBinding, 'user/coppice-health-observer');
  expect(await outcome(user.patch(copy, record))).toMatch(/is inherited/);
});
