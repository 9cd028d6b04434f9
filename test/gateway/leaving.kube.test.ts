import { Cache } from 'coppice/cache';
import { ConfigMap, KubeClient, RoleBinding } from 'coppice/kube';
import { createLogger } from 'coppice/telemetry';
import { tempDir, until } from 'coppice/testing';
import { expect, test, vi } from 'vitest';
import { startGateway } from '../../apps/gateway/src/index.ts';
import { accepts, callerOf } from './caller.fixture.ts';
import { admin, configMap, createSecret, filler, maps, names, setUp } from './protocol.fixture.ts';

test('keep shows the last state, and what differs when the namespace is back', async () => {
  const { a, b, send, watch, setScope, metric } = await setUp();
  await admin.create(configMap(b, 'same'));
  const watching = await watch(`${maps}&watch=1&sendInitialEvents=false`);
  await setScope(a);
  await expect.poll(() => metric('kept_bytes')).toBeGreaterThan(0);
  await admin.delete(configMap(b, 'b'));
  await admin.create(configMap(b, 'new'));
  expect(names(await send(maps))).toEqual(['a', 'b', 'same']);
  await setScope(a, b);
  await expect.poll(watching.changes).toEqual(['DELETED b', 'ADDED new']);
  expect(await metric('kept_bytes')).toBe(0);
});

test('a parked namespace is not deleted: it keeps its last state until it fits again', async () => {
  const { a, b, send, watch } = await setUp({ limits: { tenantBytes: 50_000 } });
  const watching = await watch(`${maps}&watch=1&sendInitialEvents=false`);
  const large = await admin.create(configMap(b, 'large', { text: 'x'.repeat(100_000) }));
  await expect.poll(async () => String((await send(maps)).headers.warning)).toContain(b);
  await admin.create(configMap(b, 'during'));
  await admin.create(configMap(a, 'other'));
  await expect.poll(watching.changes).toContain('ADDED other');
  expect(names(await send(maps))).toContain('b');
  const write = await send(`/api/v1/namespaces/${b}/configmaps/b`, { method: 'DELETE' });
  expect(write.status).toBe(503);
  expect((await createSecret(send, b)).json.message).toContain('configmaps can be read (parked)');
  await admin.delete(large);
  const others = () => watching.changes().filter((it) => !it.endsWith('large'));
  await expect.poll(others).toEqual(['ADDED other', 'ADDED during']);
});

test('a row that parks its namespace does not stop the gateway', async () => {
  const { a, b, send, watch } = await setUp({ limits: { tenantBytes: 50_000 } });
  const [path, table] = [`${maps}&includeObject=Object`, { headers: { accept: accepts.table } }];
  const watching = await watch(`${path}&watch=1&sendInitialEvents=false`, table);
  await admin.create(filler(b, 'large', 100_000));
  await expect.poll(async () => String((await send(path, table)).headers.warning)).toContain(b);
  await admin.create(configMap(a, 'other'));
  await expect
    .poll(() => watching.events.map(({ object }) => object.rows[0].cells[0]))
    .toEqual(['other']);
});

test('what is kept outlasts a restore of etcd', async () => {
  using onRestore = vi.spyOn(Cache.prototype, 'onRestore');
  const { a, send, watch, setScope } = await setUp();
  const watching = await watch(`${maps}&watch=1&sendInitialEvents=false`);
  await setScope(a);
  for (const [listener] of onRestore.mock.calls) listener();
  await expect.poll(watching.changes).toEqual(['ERROR 410']);
  expect(names(await send(maps))).toEqual(['a', 'b']);
});

test('what is kept outlasts its view and the process, until the namespace is back', async () => {
  await using state = await tempDir();
  const stateDir = state.path;
  const { a, b, dir, gateway, send, watch, setScope, metric } = await setUp({
    stateDir,
    limits: { views: 1 },
  });
  const watching = await watch(`${maps}&watch=1`);
  await setScope(a);
  await expect.poll(() => metric('kept_bytes')).toBeGreaterThan(0);
  watching.stop();
  await expect.poll(async () => (await send('/api/v1/secrets')).status).toBe(200);
  const before = await send(maps);
  expect(names(before)).toEqual(['a', 'b']);
  await gateway[Symbol.asyncDispose]();
  await admin.patch(configMap(b, 'b'), { data: { changed: 'after it left' } });

  const back = Promise.withResolvers();
  async function* scope() {
    yield [a];
    yield await back.promise;
  }
  const telemetry = { log: createLogger({ level: 'error' }) };
  await using restarted = await startGateway({ client: admin, scope, stateDir, telemetry });
  await using caller = await callerOf(restarted, dir);
  try {
    expect((await caller.send(maps)).json.items).toEqual(before.json.items);
    const write = await caller.send(`/api/v1/namespaces/${b}/configmaps/b`, { method: 'DELETE' });
    expect(write.json.message).toContain('has left the scope');
    const resumed = await caller.watch(`${maps}&watch=1&sendInitialEvents=false`);
    back.resolve([a, b]);
    await expect.poll(resumed.changes).toEqual(['MODIFIED b']);
  } finally {
    back.resolve([a]);
  }
});

test('a namespace that leaves, or cannot be read, while the gateway is down is not taken for deleted', async () => {
  await using state = await tempDir();
  const stateDir = state.path;
  const { a, b, c, dir, account, gateway, grant, send, watch, setScope } = await setUp({
    stateDir,
  });
  await setScope(a, b, c);
  const watching = await watch(`${maps}&watch=1`);
  await admin.create(configMap(c, 'gone'));
  await admin.patch(configMap(b, 'b'), { data: { changed: 'last' } });
  await expect.poll(async () => (await send(maps)).json.items[1].data).toEqual({ changed: 'last' });
  await expect.poll(watching.changes).toContain('ADDED gone');
  const before = await send(maps);
  await gateway[Symbol.asyncDispose]();

  await using client = await KubeClient.connect({ kubeconfig: account.kubeconfig, env: {} });
  await admin.delete({ ...RoleBinding, metadata: { namespace: c, name: 'operator' } });
  await until('the revocation', () =>
    client.list(ConfigMap, { namespace: c }).then(
      () => false,
      () => true,
    ),
  );
  await admin.delete(configMap(c, 'gone'));
  const telemetry = { log: createLogger({ level: 'error' }) };
  await using restarted = await startGateway({ client, scope: [a, c], stateDir, telemetry });
  await using caller = await callerOf(restarted, dir);
  const after = await caller.send(maps);
  expect(after.json.items).toEqual(before.json.items);
  expect(after.headers.warning).toContain(c);

  const resumed = await caller.watch(`${maps}&watch=1&sendInitialEvents=false`);
  await grant(c);
  await expect.poll(resumed.changes).toEqual(['DELETED gone']);
});
