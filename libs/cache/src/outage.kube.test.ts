import { once } from 'node:events';
import { ConfigMap } from 'coppice/kube';
import { sharedControlPlane, until } from 'coppice/testing';
import { describe, test, vi } from 'vitest';
import { configMap, namespaces, openCache, ours, record } from './cache.fixture.ts';
import { isList, isWatch, startRelay } from './relay.fixture.ts';

const plane = await sharedControlPlane();
const isCached = (url) => url.searchParams.get('resourceVersionMatch') === 'NotOlderThan';
const isProbe = (url) => url.pathname === '/readyz';

/** Twenty open watches, of which one has an object. Its clock stands still, so no outage is long. */
async function watching(relay, options) {
  const [namespace] = await namespaces(plane, 1);
  const empty = Array.from({ length: 19 }, (_, n) => `${namespace}-${n}`);
  const after = (ms, callback) => clearTimeout.bind(undefined, setTimeout(callback, ms));
  const clock = { now: () => 0, after };
  const it = await openCache(relay, { namespaces: [namespace, ...empty], clock, ...options });
  const informer = it.cache.watch(ConfigMap, ours);
  const { lines } = record(informer);
  await until('the watches', () => relay.requests.filter(isWatch).length === 20);
  const answered = () => it.metric('rest_client_requests_total');
  await until('their answers', async () => (await answered()) >= relay.requests.length);
  return { ...it, namespace, informer, lines };
}

describe.concurrent('many watches', () => {
  test('wait out an outage behind one probe, and resume with no list', async ({ expect }) => {
    let isDown = false;
    await using relay = await startRelay(plane, (_, response) => isDown && response.destroy());
    await using it = await watching(relay);
    isDown = true;
    relay.cut();
    await until('only probes', () => relay.requests.slice(-16).every(isProbe));
    await plane.client.create(configMap(it.namespace, 'during'));
    isDown = false;
    await expect.poll(() => it.lines).toContain(`add ${it.namespace}/during`);
    await expect.poll(() => it.informer.state()).toBe('synced');
    expect(await it.metric('coppice_cache_lists_total', 'relist')).toBe(0);
  });

  test("take one watch's 410 for all that are as old, and list from the server's cache", async ({
    expect,
  }) => {
    let [oldest, refused] = [0, 0];
    await using relay = await startRelay(plane, (url, response) => {
      const version = Number(url.searchParams.get('resourceVersion'));
      if (!isWatch(url) || version >= oldest) return;
      refused++;
      const message = `too old resource version: ${version} (${oldest})`;
      response.writeHead(410).end(JSON.stringify({ kind: 'Status', reason: 'Expired', message }));
    });
    await using it = await watching(relay, { listConcurrency: 2 });
    const { metadata } = await plane.client.create(configMap(it.namespace, 'two'));
    const sent = relay.requests.length;
    oldest = Number(metadata.resourceVersion);
    relay.cut();
    await expect.poll(() => it.informer.state() === 'synced' && refused > 0).toBe(true);
    await expect.poll(() => it.lines).toContain(`add ${it.namespace}/two`);
    expect(refused).toBeLessThan(10);
    const relists = relay.requests
      .slice(sent)
      .filter((url) => isList(url) && url.searchParams.get('limit') !== '1');
    expect(new Set(relists.map((url) => url.searchParams.get('resourceVersion')))).toEqual(
      new Set(['1']),
    );
  });

  test("list from etcd where the server's cache is behind what they have", async ({ expect }) => {
    let isExpired = false;
    await using relay = await startRelay(plane, (url, response) => {
      if (!isExpired || !url.pathname.includes(`/${it.namespace}/`)) return;
      if (isWatch(url)) response.writeHead(410).end();
      else if (isCached(url)) {
        const stale = { metadata: { resourceVersion: '2' }, items: [] };
        response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(stale));
        isExpired = false;
      }
    });
    await using it = await watching(relay);
    isExpired = true;
    relay.cut();
    await until('the stale list', () => !isExpired);
    await plane.client.create(configMap(it.namespace, 'two'));
    await expect
      .poll(() => it.lines)
      .toEqual(['one', 'two'].map((n) => `add ${it.namespace}/${n}`));
    expect(await it.metric('coppice_cache_restores_total')).toBe(0);
  });

  test('ask nothing of a starting server until it has read its RBAC rules', async ({ expect }) => {
    const checks = (sync) => `[+]etcd ok\n${sync}\n[-]poststarthook/crd-informer-synced failed`;
    const stages = [];
    const tooEarly = [];
    let hasStarted = false;
    await using relay = await startRelay(plane, (url, response) => {
      if (stages.length > 0 && isProbe(url)) return stages.shift()(response);
      if (stages.length > 0) {
        tooEarly.push(url.pathname);
        response.writeHead(403).end();
      } else if (hasStarted && isProbe(url))
        response.writeHead(500).end(checks('[+]informer-sync ok'));
    });
    await using it = await watching(relay);
    stages.push(
      (response) => once(response, 'close'),
      (response) => response.writeHead(403).end(),
      (response) => response.writeHead(500).end(checks('[-]informer-sync failed')),
      (response) => response.writeHead(500).end(checks('[-]informer-sync failed')),
    );
    hasStarted = true;
    relay.cut();
    await until('every watch', () => stages.length === 0 && it.informer.state() === 'synced');
    expect(tooEarly).toEqual([]);
  });
});

test('watches list again if their process was suspended, since it may have missed a restore', async ({
  expect,
}) => {
  await using relay = await startRelay(plane, () => undefined);
  await using it = await watching(relay);
  const { now } = Date;
  using _slept = vi.spyOn(Date, 'now').mockImplementation(() => now() + 11_000);
  relay.cut();
  await expect.poll(() => it.metric('coppice_cache_lists_total', 'relist')).toBe(20);
});
