import { setTimeout as sleep } from 'node:timers/promises';
import { systemClock } from '#base';
import { ConfigMap, KubeClient } from 'coppice/kube';
import { until } from 'coppice/testing';
import { expect, onTestFinished, test } from 'vitest';
import { isList, isWatch, startRelay } from '../../libs/cache/src/relay.fixture.ts';
import {
  admin,
  configMap,
  createSecret,
  filler,
  maps,
  names,
  plane,
  setUp,
} from './protocol.fixture.ts';

test("a namespace that cannot be read is named and joins later, and a kind that none allows gets the server's 403", async () => {
  const { a, send, watch, setScope, grant, metric } = await setUp({ role: 'view' });
  const closed = await plane.createNamespace('gw-closed');
  await admin.create(configMap(closed, 'closed'));
  await setScope(a, closed);
  const watching = await watch(`${maps}&watch=1`);
  expect(watching.headers.warning).toContain(closed);
  expect(await metric('unreadable_namespaces{kind="configmaps"}')).toBe(1);
  expect((await send('/api/v1/secrets')).json).toMatchObject({
    code: 403,
    message: expect.stringContaining('cannot list resource "secrets"'),
  });
  await grant(closed);
  await expect.poll(watching.changes).toEqual(['ADDED a', 'ADDED closed']);
  expect((await send(maps)).headers.warning).toBeUndefined();
});

/** ConfigMaps are watched, and in `partial` the account has rights for Secrets only. */
async function setUpForbidden(options) {
  const world = await setUp({ limits: { syncMs: 600_000 }, ...options });
  const { a, account, upstream, watch, setScope } = world;
  const partial = await plane.createNamespace('gw-partial');
  const inPartial = (...args) => plane.kubectl([...args, '-n', partial]);
  await inPartial('create', 'role', 'writer', '--verb=create,list', '--resource=secrets');
  await inPartial('create', 'rolebinding', 'writer', '--role=writer', `--user=${account.username}`);
  await until('the grant', () => upstream.list('secrets', { namespace: partial }));
  await setScope(a, partial);
  await watch(`${maps}&watch=1`);
  return { ...world, partial };
}

test.for([
  { rightsVary: undefined, status: 503 },
  { rightsVary: true, status: 201 },
])(
  'where a watched kind is forbidden, a write of another gets $status (rightsVary: $rightsVary)',
  async ({ rightsVary, status }) => {
    const { a, partial, send, grant } = await setUpForbidden({ rightsVary });
    expect((await createSecret(send, partial)).status).toBe(status);
    expect((await createSecret(send, a)).status).toBe(201);
    await grant(partial);
    await expect.poll(async () => (await createSecret(send, partial)).status).toBe(201);
  },
);

test('a kind that stays forbidden stops only writes of that kind', async () => {
  let skippedMs = 0;
  const clock = { ...systemClock, now: () => systemClock.now() + skippedMs };
  const { partial, send } = await setUpForbidden({ clock });
  skippedMs = 600_000;
  expect((await createSecret(send, partial)).status).toBe(201);
  const write = await send(`/api/v1/namespaces/${partial}/configmaps/x`, { method: 'DELETE' });
  expect(write.json.message).toContain('configmaps can be read (forbidden)');
});

test("a kind that stays forbidden stops every write if it is among the scope's resources", async () => {
  let skippedMs = 0;
  const clock = { ...systemClock, now: () => systemClock.now() + skippedMs };
  const resources = [{ group: '', resource: 'configmaps' }];
  const { a, partial, send } = await setUpForbidden({ clock, resources });
  skippedMs = 600_000;
  expect((await createSecret(send, a)).status).toBe(201);
  const write = await createSecret(send, partial);
  expect(write.json.message).toContain('configmaps can be read (forbidden)');
});

test('writes wait until clients have read a kind that comes late', async () => {
  // The pause after a wave never ends.
  const after = (ms, callback) => systemClock.after(ms === 25 ? 600_000 : ms, callback);
  const { a, b, send, watch } = await setUp({
    limits: { tenantBytes: 50_000 },
    clock: { ...systemClock, after },
  });
  await admin.create({ ...configMap(b, 'owner'), kind: 'Secret' });
  const large = await admin.create(filler(b, 'large', 100_000));
  await watch('/api/v1/secrets?watch=1');
  const watching = await watch(`${maps}&watch=1`);
  await admin.delete(large);
  await expect.poll(watching.changes).toContain('ADDED b');
  expect((await createSecret(send, b)).json.message).toContain('still joining');
  expect((await createSecret(send, a)).status).toBe(201);
});

/** A gateway whose requests pass `intercept`. Its clock is at `time.now`, until that is cleared. */
async function setUpRelayed(intercept) {
  const time = { now: 0 };
  const relay = await startRelay(
    plane,
    (url, response) => isList(url) && intercept(url.pathname.split('/')[4], response),
  );
  const client = await KubeClient.connect({ kubeconfig: relay.kubeconfig, env: {} });
  onTestFinished(async () => {
    await client[Symbol.asyncDispose]();
    await relay[Symbol.asyncDispose]();
  });
  const clock = { ...systemClock, now: () => time.now ?? systemClock.now() };
  const world = await setUp({ client, clock, limits: { syncMs: 100, forbiddenMs: 0 } });
  const isWatched = (namespace) =>
    relay.requests.some((url) => isWatch(url) && url.pathname.includes(namespace));
  return { ...world, time, isWatched };
}

test('a first list waits for as long as namespaces keep syncing', async () => {
  const { a, b, c, send, setScope, time, isWatched } = await setUpRelayed(async (namespace) => {
    if (namespace === a) return;
    await until('its turn', () => isWatched(namespace === b ? a : b));
    time.now += 75;
    // The server is slower than any timer of the wait.
    await sleep(200);
  });
  await setScope(a, b, c);
  expect(names(await send(maps))).toEqual(['a', 'b', 'c']);
});

test('other views do not prolong the wait for a namespace that fails', async () => {
  let failures = 0;
  const { a, b, send, time, isWatched } = await setUpRelayed((namespace, response) => {
    if (namespace !== b) return;
    failures++;
    response.writeHead(500).end();
  });
  const listing = send(maps);
  await until('both namespaces', () => isWatched(a) && failures > 2);
  time.now = 75;
  await send('/api/v1/namespaces');
  time.now = 150;
  expect((await listing).headers.warning).toContain(b);
});

test('a first list goes without a namespace that fails, unless the whole server does', async () => {
  let isOverloaded = true;
  const { a, b, send, time, isWatched } = await setUpRelayed(async (namespace, response) => {
    if (namespace === b) await until('the other namespace', () => isWatched(a));
    if (isWatched(a)) time.now = undefined;
    if (namespace === b || (isOverloaded && isWatched(a))) response.writeHead(500).end();
  });
  expect((await send(maps)).status).toBe(500);
  isOverloaded = false;
  await expect.poll(async () => String((await send(maps)).headers.warning)).toContain(b);
});

test('what is owned joins before its owner and is dropped after it, and writes are refused meanwhile', async () => {
  const { a, b, c, open, send, setScope } = await setUp({ onLeave: 'drop' });
  const owner = await admin.get(ConfigMap, { namespace: c, name: 'c' });
  const ownerReferences = [{ ...ConfigMap, name: 'c', uid: owner.metadata.uid }];
  await admin.create({ ...configMap(c, 'owned', {}, { ownerReferences }), kind: 'Secret' });
  const order = [];
  for (const resource of ['configmaps', 'secrets']) {
    const { body } = await open(`/api/v1/${resource}?watch=1&labelSelector=test+in+(c,owned)`);
    body.on('data', (line) => order.push(`${JSON.parse(line).type} ${resource}`));
  }
  const write = () => send(`/api/v1/namespaces/${c}/configmaps/c`, { method: 'DELETE' });
  // A client that has listed, and has yet to watch, holds the join up.
  await send('/api/v1/secrets');
  await setScope(a, b, c);
  const early = await write();
  expect([early.status, early.headers['retry-after']]).toEqual([503, undefined]);
  await expect.poll(() => order).toEqual(['ADDED secrets', 'ADDED configmaps']);
  await setScope(a, b);
  expect((await write()).json).toMatchObject({
    code: 403,
    message: expect.stringContaining('has left the scope'),
  });
  await expect.poll(() => order.slice(2)).toEqual(['DELETED configmaps', 'DELETED secrets']);
});
