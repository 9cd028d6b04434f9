import { ConfigMap, keyOf, Namespace } from 'coppice/kube';
import { sharedControlPlane } from 'coppice/testing';
import { describe, test } from 'vitest';
import {
  configMap,
  customKind,
  letView,
  namespaces,
  openCache,
  ours,
  reasonOf,
  record,
} from './cache.fixture.ts';
import { History } from './history.fixture.ts';
import { allNamespaces } from './index.ts';
import { isList, startRelay } from './relay.fixture.ts';

const plane = await sharedControlPlane();
const { client } = plane;

describe.concurrent("a cache's scope", () => {
  test('changes with no request, and no event, for the namespaces that stay', async ({
    expect,
  }) => {
    const [a, b] = await namespaces(plane, 2);
    await using relay = await startRelay(plane);
    await using it = await openCache(relay, { namespaces: [a] });
    const informer = it.cache.watch(ConfigMap, ours);
    const { lines, events, registration } = record(informer);
    await registration.synced();
    it.cache.addNamespace(b);
    expect(registration.hasSynced()).toBe(false);
    expect(registration.hasSynced(a)).toBe(true);
    await registration.synced({ namespace: b });
    it.cache.setNamespaces([a, a]);
    expect(reasonOf(() => informer.get({ namespace: b, name: 'one' }))).toBe('out-of-scope');
    await client.create(configMap(a, 'two'));
    await expect
      .poll(() => lines)
      .toEqual([`add ${a}/one`, `add ${b}/one`, `evict ${b}/one`, `add ${a}/two`]);
    expect(events.map((event) => event.initial)).toEqual([true, true, false, false]);
    expect(relay.requests.filter((url) => url.pathname.includes(a) && isList(url))).toHaveLength(1);
  });

  test('is never the whole cluster by accident', async ({ expect }) => {
    await using it = await openCache(plane, { namespaces: [] });
    const informer = it.cache.watch(ConfigMap);
    for (const names of [[''], ['a', ' b'], 'default'])
      expect(() => it.cache.setNamespaces(names)).toThrow(TypeError);
    expect(() => it.cache.addNamespace('')).toThrow('for the whole cluster, pass allNamespaces');
    await informer.synced();
    expect([it.cache.namespaces, informer.list()]).toEqual([[], []]);
    expect(await it.metric('coppice_cache_lists_total')).toBe(0);
  });

  test('goes from one namespace to all to another during writes, with no false delete', async ({
    expect,
  }) => {
    const [a, b] = await namespaces(plane, 2);
    const labels = { run: a };
    await using it = await openCache(plane, { namespaces: [a] });
    const informer = it.cache.watch(ConfigMap, { labelSelector: { matchLabels: labels } });
    const history = new History();
    informer.addEventHandler((event) => history.apply(event));
    const { lines } = record(informer);
    const write = (namespace, n) =>
      client.apply({
        ...ConfigMap,
        metadata: { namespace, name: 'busy', labels },
        data: { n: `${n}` },
      });
    await Promise.all([write(a, 0), write(b, 0)]);
    let writing = true;
    const writer = (async () => {
      for (let n = 1; writing && n < 2000; n++) await Promise.all([write(a, n), write(b, n)]);
    })();
    const keys = () =>
      informer
        .list()
        .map(({ metadata }) => keyOf(metadata))
        .sort();

    await informer.synced();
    expect(keys()).toEqual([`${a}/busy`]);
    it.cache.setNamespaces(allNamespaces);
    expect(reasonOf(() => informer.get({ namespace: a, name: 'busy' }))).toBe('found');
    expect(reasonOf(() => informer.get({ namespace: b, name: 'busy' }))).toBe('not-synced');
    await informer.synced();
    expect(keys()).toEqual([`${a}/busy`, `${b}/busy`].sort());
    it.cache.setNamespaces([b]);
    expect(keys()).toEqual([`${b}/busy`]);
    writing = false;
    await writer;
    const last = await write(b, 'last');
    await expect.poll(() => history.versions()).toEqual(History.versionsOf([last]));
    expect(history.faults).toEqual([]);
    expect(lines.filter((line) => !line.startsWith('update'))).toEqual([
      `add ${a}/busy`,
      `add ${b}/busy`,
      `evict ${a}/busy`,
    ]);
  });

  test('with one namespace of three forbidden, works in two, names the third, and syncs it once granted', async ({
    expect,
  }) => {
    const [a, b, c] = await namespaces(plane, 3);
    const account = await plane.serviceAccount(a, 'reader');
    await Promise.all([letView(plane, account, a), letView(plane, account, b)]);
    await using it = await openCache(account, { namespaces: [a, b, c] });
    const informer = it.cache.watch(ConfigMap, ours);
    const { lines, registration } = record(informer);
    await informer.settled();
    await Promise.all([a, b].map((namespace) => registration.synced({ namespace })));
    expect(informer.unsyncedStreams()).toMatchObject([{ namespace: c, state: 'forbidden' }]);
    expect(() => informer.get({ namespace: c, name: 'absent' })).toThrow(
      `cannot read v1/ConfigMap in "${c}": 403 Forbidden`,
    );
    expect(reasonOf(() => informer.list())).toBe('forbidden');
    expect(informer.list({ partial: true })).toHaveLength(2);
    expect(reasonOf(() => informer.get({ namespace: a, name: 'absent' }))).toBe('not-found');

    const degraded = () =>
      it.metric('coppice_cache_degraded_seconds', `watched_namespace="${c}"`, 'forbidden');
    await expect.poll(degraded).toBeGreaterThan(10);
    expect(it.logs).toMatchObject([{ level: 'warn', namespace: c, state: 'forbidden' }]);
    await client.create(configMap(b, 'two'));
    await expect.poll(() => lines).toContain(`add ${b}/two`);
    expect(registration.hasSynced()).toBe(false);
    await letView(plane, account, c);
    await registration.synced();
    expect(lines).toContain(`add ${c}/one`);
    expect(await degraded()).toBe(0);
  });

  test('lists a cluster-scoped kind once, with 0, 1 and 3 namespaces', async ({ expect }) => {
    const names = await namespaces(plane, 3);
    const { kind, object, install } = customKind(names[0], 'Cluster');
    await install(client);
    await client.create(object(undefined, 'global'));
    await using it = await openCache(plane);
    const informer = it.cache.watch(kind);
    const { lines, registration } = record(informer);
    for (const scope of [[], names.slice(2), names, allNamespaces, []]) {
      it.cache.setNamespaces(scope);
      await registration.synced();
      expect(informer.get({ name: 'global' }).kind).toBe('Thing');
    }
    expect(lines).toEqual(['add global']);
    expect(await it.metric('coppice_cache_lists_total')).toBe(1);
  });

  test('can be narrower for one kind, and never wider', async ({ expect }) => {
    const [a, b, outside] = await namespaces(plane, 3);
    await using it = await openCache(plane, { namespaces: [a, b] });
    const informer = it.cache.watch(ConfigMap, { ...ours, namespaces: [a, outside] });
    const { lines, registration } = record(informer);
    await registration.synced();
    informer.addNamespace(b);
    await registration.synced();
    informer.removeNamespace(a);
    it.cache.removeNamespace(b);
    await expect
      .poll(() => lines)
      .toEqual([`add ${a}/one`, `add ${b}/one`, `evict ${a}/one`, `evict ${b}/one`]);
    expect(() => it.cache.watch(ConfigMap).addNamespace(a)).toThrow('pass `namespaces` to watch()');
  });

  test('stops the traffic of a deleted namespace, and starts clean when its name is reused', async ({
    expect,
  }) => {
    const [namespace] = await namespaces(plane, 1);
    let open = 0;
    await using relay = await startRelay(plane, (url, response) => {
      open++;
      response.on('close', () => open--);
    });
    await using it = await openCache(relay, { namespaces: [namespace] });
    const informer = it.cache.watch(ConfigMap, ours);
    const { lines, registration } = record(informer);
    await registration.synced();
    const manifest = { ...Namespace, metadata: { name: namespace } };
    await client.delete(manifest);
    await expect
      .poll(() => client.find(Namespace, manifest.metadata), { interval: 250 })
      .toBeUndefined();
    await expect.poll(() => lines).toHaveLength(2);
    it.cache.removeNamespace(namespace);
    await expect.poll(() => open).toBe(0);
    const before = relay.requests.length;
    await client.create(manifest);
    await client.create(configMap(namespace, 'new'));
    expect(relay.requests).toHaveLength(before);
    it.cache.addNamespace(namespace);
    await registration.synced();
    expect(lines).toEqual([
      `add ${namespace}/one`,
      `delete ${namespace}/one`,
      `add ${namespace}/new`,
    ]);
  });

  test('gives a new namespace its list while a mass relist fills the other places', async ({
    expect,
  }) => {
    const [fresh, ...old] = await namespaces(plane, 9);
    const release = Promise.withResolvers();
    const expired = new Set();
    let held = 0;
    await using relay = await startRelay(plane, async (url, response) => {
      if (url.pathname.includes(fresh) || !url.pathname.endsWith('configmaps')) return;
      if (isList(url) && expired.has(url.pathname)) await (held++, release.promise);
      else if (!isList(url) && !expired.has(url.pathname)) {
        await informer.synced();
        expired.add(url.pathname);
        response.writeHead(410).end();
      }
    });
    await using it = await openCache(relay, { namespaces: old, listConcurrency: 4 });
    const informer = it.cache.watch(ConfigMap, ours);
    await expect.poll(() => [expired.size, held]).toEqual([8, 3]);
    it.cache.addNamespace(fresh);
    await informer.synced({ namespace: fresh });
    expect(held).toBe(3);
    release.resolve();
    await expect.poll(() => informer.unsyncedStreams()).toEqual([]);
  });
});
