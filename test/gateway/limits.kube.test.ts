import { statSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { systemClock } from '#base';
import { ConfigMap, Event, KubeClient } from 'coppice/kube';
import { tempDir } from 'coppice/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { accepts } from './caller.fixture.ts';
import { admin, configMap, filler, maps, names, setUp } from './protocol.fixture.ts';

/** Gives the first tenant `a` and `b`, and the second `c`. The first also writes with its own rights. */
async function setUpTenants(options) {
  const world = await setUp({ role: 'admin', ...options });
  const { a, b, c, account, changeScope, send } = world;
  const tenant = await KubeClient.connect({ kubeconfig: account.kubeconfig, env: {} });
  onTestFinished(() => tenant[Symbol.asyncDispose]());
  await changeScope({ [a]: 'first', [b]: 'first', [c]: 'second' });
  await expect.poll(async () => names(await send(maps))).toEqual(['a', 'b', 'c']);
  const unreadable = async () => {
    const { warning = '' } = (await send(maps)).headers;
    return [a, b, c].filter((it) => String(warning).includes(it));
  };
  return { ...world, tenant, unreadable };
}

test('a tenant has one share for all its namespaces, in which a parked one still counts', async () => {
  const { a, b, c, tenant, send, watch, metric, unreadable } = await setUpTenants({
    limits: { tenantBytes: 100_000 },
  });
  const watching = await watch(`${maps}&watch=1&sendInitialEvents=false`);
  const first = await tenant.create(filler(a, 'first', 80_000));
  await expect.poll(watching.changes).toEqual(['ADDED first']);
  await tenant.create(filler(b, 'second', 60_000));
  await tenant.create(filler(c, 'other', 80_000));
  // The cache has let go of `a`, which is the larger. Clients still have it, so `b` does not fit.
  await expect.poll(unreadable).toEqual([a, b]);
  await expect.poll(watching.changes).toEqual(['ADDED first', 'ADDED other']);
  expect(names(await send(maps))).toEqual(['a', 'first', 'b', 'c', 'other']);
  await expect.poll(() => metric('parked_seconds')).toBeGreaterThan(0);
  await expect
    .poll(async () => (await admin.list(Event, { namespace: b })).items)
    .toMatchObject([{ reason: 'NamespaceParked', message: expect.stringContaining('configmaps') }]);

  await tenant.delete(first);
  await expect.poll(() => watching.changes().slice(2)).toEqual(['DELETED first', 'ADDED second']);
  expect(await unreadable()).toEqual([]);
});

test('nothing that is kept is forgotten: it counts against its tenant, and no other', async () => {
  const { a, b, c, tenant, send, changeScope, metric, unreadable } = await setUpTenants({
    limits: { totalBytes: 200_000 },
  });
  const listed = async () => names(await send(maps));
  const kept = await tenant.create(filler(b, 'kept', 80_000));
  await expect.poll(listed).toContain('kept');
  await changeScope({ [a]: 'first', [c]: 'second' });
  await expect.poll(() => metric('kept_bytes')).toBeGreaterThan(80_000);
  await tenant.create(filler(a, 'more', 40_000));
  await tenant.create(filler(c, 'other', 40_000));
  await expect.poll(unreadable).toEqual([a]);
  await expect.poll(listed).toEqual(['a', 'b', 'kept', 'c', 'other']);

  await tenant.delete(kept);
  await changeScope({ [a]: 'first', [b]: 'first', [c]: 'second' });
  await expect.poll(listed).toEqual(['a', 'more', 'b', 'c', 'other']);
});

test("tenants that flood together fill the cache no further than the gateway's room, Tables included", async () => {
  const { a, b, c, send, watch, setScope, metrics } = await setUp({
    limits: { totalBytes: 200_000 },
  });
  await setScope(a, b, c);
  await watch(`${maps}&watch=1`);
  await watch(`${maps}&watch=1&includeObject=Object`, { headers: { accept: accepts.table } });
  for (const namespace of [a, b, c]) await admin.create(filler(namespace, 'flood', 40_000));
  await expect.poll(() => metrics.text()).toMatch(/^coppice_cache_streams\{.*"parked".*\} [1-9]/m);
  const [, bytes] = /^coppice_cache_bytes.* (\d+)$/m.exec(await metrics.text());
  expect(Number(bytes)).toBeLessThanOrEqual(200_000);
  expect(names(await send(maps))).toEqual(expect.arrayContaining(['a', 'b', 'c']));
});

test.for(['application/json', accepts.table])(
  "a list past the views counts against each tenant's share while it is answered, as %s",
  async (accept) => {
    const { a, b, upstream, send } = await setUp({ limits: { tenantBytes: 50_000 } });
    const resource = await upstream.discovery.resolve(ConfigMap);
    vi.spyOn(upstream.discovery, 'resolve').mockResolvedValue({ ...resource, canWatch: false });
    await admin.create(filler(a, 'fits', 30_000));
    for (const name of ['x', 'y']) await admin.create(filler(b, name, 30_000));
    for (let round = 0; round < 3; round++) {
      await expect
        .poll(async () => {
          const { headers, json } = await send(`${maps}&includeObject=Object&limit=1`, {
            headers: { accept },
          });
          const objects = json.items ?? json.rows?.map((row) => row.object);
          return [objects?.map((it) => it.metadata.name), headers.warning];
        })
        .toEqual([['a', 'fits'], expect.stringContaining(b)]);
    }
  },
);

test("a Table has the view's rows if there is no room for newer ones", async () => {
  let skippedMs = 0;
  const clock = { ...systemClock, now: () => systemClock.now() + skippedMs };
  const { a, send, setScope } = await setUp({ clock, limits: { tenantBytes: 50_000 } });
  await setScope(a);
  await admin.create(filler(a, 'fits', 30_000));
  const rows = async () => {
    const { json } = await send(`${maps}&includeObject=Object`, {
      headers: { accept: accepts.table },
    });
    return json.rows?.map(({ cells }) => cells[0]);
  };
  await expect.poll(rows).toEqual(['a', 'fits']);
  skippedMs = 2_000;
  expect(await rows()).toEqual(['a', 'fits']);
});

test('the answer to a deletion of a collection is passed on as it comes', async () => {
  const { a, send } = await setUp();
  await send(maps);
  const deleted = await send(`/api/v1/namespaces/${a}/configmaps?labelSelector=test`, {
    method: 'DELETE',
  });
  expect([names(deleted), deleted.headers['content-length']]).toEqual([['a'], undefined]);
  expect(names(await send(maps))).toEqual(['b']);
});

test('no more is shown than can be stored for a restart', async () => {
  await using state = await tempDir();
  const { a, c, tenant, send, metric, unreadable } = await setUpTenants({
    stateDir: state.path,
    limits: { storedBytes: 200_000 },
  });
  for (const name of ['x', 'y', 'z']) await tenant.create(filler(a, name, 80_000));
  await tenant.create(filler(c, 'other', 10_000));
  await expect.poll(unreadable).toEqual([a]);
  await expect.poll(async () => names(await send(maps))).toEqual(['a', 'x', 'b', 'c', 'other']);
  expect(statSync(`${state.path}/shown.jsonl`).size).toBeLessThan(200_000);
  expect(await metric('store_failures_total')).toBe(0);
});

test('views are limited in number, and dropped when nobody uses them', async () => {
  const { send, watch, metric } = await setUp({ limits: { views: 2, idleViewMs: 200 } });
  const watches = [await watch(`${maps}%3Da&watch=1`), await watch(`${maps}%3Db&watch=1`)];
  expect((await send(maps)).status).toBe(429);
  for (const it of watches) it.stop();
  await expect.poll(() => metric('views')).toBe(0);
  expect((await send(maps)).status).toBe(200);
});

test('a client that does not read is cut off, and the others miss nothing', async () => {
  const limits = { journalBytes: 1e6, backlogBytes: 8e6, slowClientMs: 60_000 };
  const { a, open, watch, metric } = await setUp({ limits });
  const stalled = await open(`${maps}&watch=1`);
  const reading = await watch(`${maps}&watch=1&sendInitialEvents=false`);
  let writes = 0;
  while ((await metric('expired_watches_total{cause="slow"}')) === 0) {
    await admin.patch(configMap(a, 'a'), {
      data: { large: String(++writes).padEnd(900_000, 'x') },
    });
    await vi.waitUntil(() => reading.events.length === writes, 60_000);
    expect(writes).toBeLessThan(40);
  }
  expect(JSON.parse((await text(stalled.body)).trim().split('\n').at(-1)).object.code).toBe(410);
  expect(new Set(reading.changes())).toEqual(new Set(['MODIFIED a']));
});
