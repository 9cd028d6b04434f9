import { ConfigMap } from 'coppice/kube';
import {
  snapshotEtcd,
  startControlPlane,
  startFaultProxy,
  startSecondApiServer,
  until,
} from 'coppice/testing';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { configMap, namespaces, openCache, ours, record } from './cache.fixture.ts';
import { Cache } from './index.ts';

const plane = await startControlPlane({ audit: false });
const stack = new AsyncDisposableStack();
stack.use(plane);
afterAll(() => stack.disposeAsync());
const { client } = plane;

const versionOf = (object) => Number(object.metadata.resourceVersion);
const write = (namespace, name, value) => client.apply(configMap(namespace, name, { value }));
let writes = 0;
const writeElsewhere = async () => versionOf(await write('default', 'filler', `${writes++}`));
const contents = (objects) =>
  objects.map(({ metadata, data }) => `${metadata.name}=${data?.value}`).sort();
const stored = async (namespace) =>
  contents((await client.list(ConfigMap, { namespace, ...ours })).items);

/** A cache that has synced, behind a proxy of its own. */
async function watching(scope, { target = plane, clock } = {}) {
  const proxy = stack.use(await startFaultProxy(target));
  const kubeconfig = plane.kubeconfigFor({ server: `https://127.0.0.1:${proxy.port}` });
  const it = stack.use(await openCache({ kubeconfig }, { namespaces: scope, clock }));
  const informer = it.cache.watch(ConfigMap, ours);
  const recorded = record(informer);
  const states = [];
  it.cache.onRestore(() => states.push(informer.state()));
  await recorded.registration.synced();
  const current = () =>
    until('the cache to equal the server', async () => {
      const cached = contents(informer.list({ namespace: scope[0] }));
      expect(cached).toEqual(await stored(scope[0]));
      return true;
    });
  const restores = () => it.metric('coppice_cache_restores_total');
  return { ...it, ...recorded, proxy, informer, states, current, restores };
}

/** No time passes on it, so a cache sees no long outage, as in a process that was suspended. */
const stoppedClock = {
  now: () => 0,
  after: (ms, callback) => clearTimeout.bind(null, setTimeout(callback, Math.min(ms, 20_000))),
};

describe('without a restore', () => {
  test('50 watches that reconnect share one check, and none lists again', async () => {
    const scope = await namespaces(plane, 50);
    const it = await watching(scope, { clock: stoppedClock });
    const answered = () => it.metric('rest_client_requests_total', 'code="200"');
    for (const namespace of scope) await write(namespace, 'one', 'watched');
    await expect.poll(() => it.lines).toHaveLength(100);
    const before = await answered();
    it.proxy.reset();
    for (const namespace of scope) await write(namespace, 'one', 'resumed');
    await expect.poll(() => it.lines).toHaveLength(150);
    expect((await answered()) - before).toBeLessThanOrEqual(50 + 4);
    expect(await it.metric('coppice_cache_lists_total', 'relist')).toBe(0);
    expect(await it.restores()).toBe(0);
    await it[Symbol.asyncDispose]();
  });

  test('an API server that lags is not taken for one', async () => {
    await using slowEtcd = await startFaultProxy({ port: plane.layout.ports.etcd });
    const layout = { ...plane.layout, ports: { ...plane.layout.ports, etcd: slowEtcd.port } };
    await using second = await startSecondApiServer({ ...plane, layout });
    const [namespace] = await namespaces(plane, 1);
    const target = { port: plane.port };
    const it = await watching([namespace], { target });

    slowEtcd.delay(1_500);
    await write(namespace, 'one', 'ahead of the second server');
    await it.current();
    target.port = second.port;
    it.proxy.reset();
    await write(namespace, 'two', 'new');
    await it.current();
    expect(it.lines.slice(1)).toEqual([`update ${namespace}/one`, `add ${namespace}/two`]);
    expect(await it.restores()).toBe(0);
    await it[Symbol.asyncDispose]();
  });
});

describe('after etcd is restored', () => {
  let namespace, quiet, single, connected, suspended, suspendedToo, away, lastVersion;
  let toldSibling = 0;
  /** The names of the objects that were written after the snapshot, by their versions. */
  const undone = new Map();

  beforeAll(async () => {
    [namespace, quiet, single] = await namespaces(plane, 3);
    const names = Array.from({ length: 20 }, (_, index) => `reused-${index}`);
    for (const name of [...names, 'changed', 'deleted']) await write(namespace, name, 'snapshot');
    await using snapshot = await snapshotEtcd(plane);
    await write(namespace, 'changed', 'undone');
    await write(namespace, 'created', 'undone');
    await write(single, 'created', 'undone');
    await client.delete(configMap(namespace, 'deleted'));
    for (let count = 0; count < 300; count++) await writeElsewhere();
    for (const name of names) undone.set(versionOf(await write(namespace, name, 'undone')), name);

    connected = await watching([namespace, quiet]);
    suspended = await watching([namespace], { clock: stoppedClock });
    suspendedToo = await watching([single], { clock: stoppedClock });
    away = await watching([quiet]);
    stack.use(new Cache({ client: connected.client })).onRestore(() => toldSibling++);
    lastVersion = await writeElsewhere();
    for (const { proxy } of [suspended, suspendedToo, away]) proxy.reset(Infinity);
    await snapshot.restore();
  });

  test('a cache notices once as it reconnects, and gives what differs', async () => {
    await connected.current();
    const events = connected.events.filter(({ initial }) => !initial);
    const lines = events.map(({ type, object }) => `${type} ${object.metadata.name}`);
    expect(lines.filter((line) => !line.includes('reused')).sort()).toEqual([
      'add deleted',
      'delete created',
      'update changed',
    ]);
    await write(quiet, 'later', 'heard');
    await expect.poll(() => connected.lines).toContain(`add ${quiet}/later`);
    expect(connected.states).toEqual(['syncing']);
    expect(toldSibling).toBe(1);
    expect(await connected.restores()).toBe(1);
    expect(connected.logs.filter(({ msg }) => msg.includes('went backwards'))).toHaveLength(1);
  });

  test('one that reconnects after the versions have caught up notices too', async () => {
    let reused = 0;
    for (let version = 0; version <= lastVersion;) {
      const name = undone.get(version + 1);
      version = name ? versionOf(await write(namespace, name, 'other')) : await writeElsewhere();
      if (name && undone.get(version) === name) reused++;
    }
    expect(reused).toBeGreaterThan(0);
    for (const it of [suspended, suspendedToo]) it.proxy.heal();
    for (const it of [suspended, suspendedToo]) {
      await it.current();
      expect(await it.restores()).toBe(1);
    }
  });

  test('one that had nothing undone misses none of the writes made since', async () => {
    await until('a long outage', () => away.informer.unsyncedStreams()[0].forMs > 10_000);
    away.proxy.heal();
    await away.current();
    expect(away.lines).toContain(`add ${quiet}/later`);
  });
});
