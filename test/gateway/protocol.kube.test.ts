import { randomUUID } from 'node:crypto';
import { on, once, EventEmitter } from 'node:events';
import { statSync } from 'node:fs';
import { createServer, request } from 'node:https';
import { buffer, text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { issueCertificate, systemClock } from '#base';
import { allNamespaces, Cache } from 'coppice/cache';
import { ConfigMap, Event, KubeClient, Namespace, Pod, RoleBinding } from 'coppice/kube';
import { createLogger, Metrics } from 'coppice/telemetry';
import { findProgram, run, sharedControlPlane, tempDir, until } from 'coppice/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { startGateway } from '../../apps/gateway/src/index.ts';
import { writtenVersion } from '../../apps/gateway/src/plan/written-version.ts';
import { customKind } from '../../libs/cache/src/cache.fixture.ts';
import { isList, isWatch, startRelay } from '../../libs/cache/src/relay.fixture.ts';
import { accepts, callerOf, streaming } from './caller.fixture.ts';
import { sumOf } from './world.fixture.ts';

const plane = await sharedControlPlane();
const admin = plane.client;
const maps = '/api/v1/configmaps?labelSelector=test';
const configMap = (namespace, name, data = {}, metadata = {}) => ({
  ...ConfigMap,
  metadata: { namespace, name, labels: { test: name }, ...metadata },
  data,
});
const filler = (namespace, name, bytes) => configMap(namespace, name, { text: 'x'.repeat(bytes) });
const createSecret = (send, namespace) =>
  send(`/api/v1/namespaces/${namespace}/secrets`, {
    method: 'POST',
    body: Buffer.from(JSON.stringify({ metadata: { generateName: 'written-' } })),
  });
const names = ({ json }) => json.items.map(({ metadata }) => metadata.name);

/** A gateway over namespaces `a` and `b`. Its account also has `role` in `c`. Each has one ConfigMap. */
async function setUp({ role = 'cluster-admin', clock, ...options } = {}) {
  const stack = new AsyncDisposableStack();
  onTestFinished(() => stack.disposeAsync());
  const [a, b, c] = await Promise.all(
    ['a', 'b', 'c'].map((it) => plane.createNamespace(`gw-${it}`)),
  );
  const account = await plane.serviceAccount(a, 'operator');
  const client = stack.use(await KubeClient.connect({ kubeconfig: account.kubeconfig, env: {} }));
  async function grant(namespace) {
    await admin.create({
      ...RoleBinding,
      metadata: { namespace, name: 'operator' },
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: role },
      subjects: [{ kind: 'User', name: account.username }],
    });
    await until('the grant', () => client.list(ConfigMap, { namespace }));
  }
  for (const [name, namespace] of Object.entries({ c, b, a })) {
    await admin.create(configMap(namespace, name));
    await grant(namespace);
  }
  const changes = new EventEmitter();
  async function* scope({ signal }) {
    const later = on(changes, 'scope', { signal });
    yield [a, b];
    for await (const [namespaces] of later) yield namespaces;
  }
  const telemetry = { metrics: new Metrics(), log: createLogger({ level: 'error' }), clock };
  stack.defer(() => gateway.stopped);
  const gateway = stack.use(await startGateway({ client, scope, telemetry, ...options }));
  const dir = stack.use(await tempDir()).path;
  const caller = stack.use(await callerOf(gateway, dir));
  const metric = async (series) => sumOf(await telemetry.metrics.text(), series);
  return {
    ...{ a, b, c, account, gateway, dir, grant, metric, ...caller },
    upstream: client,
    metrics: telemetry.metrics,
    kubectl: async (...args) =>
      run(await findProgram('kubectl'), args, {
        env: { KUBECONFIG: caller.kubeconfig, HOME: dir },
      }),
    async changeScope(tenants) {
      changes.emit('scope', new Map(Object.entries(tenants)));
      await new Promise(setImmediate);
    },
    async setScope(...namespaces) {
      changes.emit('scope', namespaces);
      await new Promise(setImmediate);
    },
  };
}

test('a list has the objects of the scope as the server has them, in JSON, and never reads the cluster', async () => {
  const { a, b, send, account } = await setUp();
  const { status, headers, json } = await send(maps, { headers: { accept: accepts.protobuf } });
  expect([status, headers['content-type'], json.kind]).toEqual([
    200,
    'application/json',
    'ConfigMapList',
  ]);
  const direct = [
    await admin.get(ConfigMap, { namespace: a, name: 'a' }),
    await admin.get(ConfigMap, { namespace: b, name: 'b' }),
  ];
  expect(json.items).toEqual(direct);
  expect(json.items[0].metadata.managedFields).toHaveLength(1);

  const partial = await send(maps, { headers: { accept: accepts.metadata } });
  expect(partial.json.kind).toBe('PartialObjectMetadataList');
  expect(partial.json.items).toEqual(
    direct.map(({ metadata }) => ({
      apiVersion: 'meta.k8s.io/v1',
      kind: 'PartialObjectMetadata',
      metadata,
    })),
  );
  expect(names(await send(`${maps}%3Db`))).toEqual(['b']);
  expect(names(await send(`${maps}&fieldSelector=metadata.namespace%3D${a}`))).toEqual(['a']);
  const reads = (await plane.auditEvents({ user: account.username })).filter((it) => it.objectRef);
  expect(reads.filter(({ objectRef }) => !objectRef.namespace)).toEqual([]);
});

test('a custom object keeps its int64, at any depth, and its view ends with its CRD', async () => {
  const { a, send, watch } = await setUp();
  const { kind, object, install } = customKind(`gateway-${randomUUID().slice(0, 8)}`);
  const path = `/apis/${kind.apiVersion}/things`;
  expect((await send(path)).status).toBe(404);
  const crd = await install(admin);
  const deep = `${'['.repeat(9_000)}9007199254740993${']'.repeat(9_000)}`;
  const body = JSON.stringify({ ...object(a, 'deep'), spec: { deep: 0 } }).replace(
    ':0',
    `:${deep}`,
  );
  const created = await send(`/apis/${kind.apiVersion}/namespaces/${a}/things`, {
    method: 'POST',
    body: Buffer.from(body),
  });
  expect(created.status).toBe(201);
  await expect.poll(async () => (await send(path)).raw.includes(deep)).toBe(true);
  const watching = await watch(`${path}?watch=1`);
  await admin.delete(crd);
  await expect.poll(watching.changes).toEqual(['ADDED deep', 'DELETED deep', 'ERROR 410']);
});

test('pages are of one moment', async () => {
  const { a, b, send } = await setUp();
  await admin.create(configMap(a, 'a2'));
  const first = await send(`${maps}&limit=2`);
  expect([names(first), first.json.metadata.remainingItemCount]).toEqual([['a', 'a2'], 1]);
  await admin.delete(configMap(b, 'b'));
  await expect.poll(async () => names(await send(maps))).toEqual(['a', 'a2']);
  const second = await send(`${maps}&limit=2&continue=${first.json.metadata.continue}`);
  expect(names(second)).toEqual(['b']);
  expect(second.json.metadata).toEqual({ resourceVersion: first.json.metadata.resourceVersion });
  expect((await send(`${maps}&limit=2&continue=unknown`)).status).toBe(410);
  // Nothing of the list is held after its last page.
  expect((await send(`${maps}&limit=2&continue=${first.json.metadata.continue}`)).status).toBe(410);
});

test("tables have the server's columns, and their ages go on", async () => {
  const { a, send, watch, kubectl } = await setUp();
  const table = { headers: { accept: accepts.table } };
  const { json } = await send(maps, table);
  expect(json.columnDefinitions.map(({ name }) => name)).toEqual(['Name', 'Data', 'Age']);
  const watching = await watch(
    `${maps}&watch=1&resourceVersion=${json.metadata.resourceVersion}`,
    table,
  );
  await admin.create(configMap(a, 'new', { x: '1' }));
  await expect
    .poll(() =>
      watching.events.map(({ type, object }) => [type, ...object.rows[0].cells.slice(0, 2)]),
    )
    .toEqual([['ADDED', 'new', 1]]);
  await expect
    .poll(async () => (await send(maps, table)).json.rows[0].cells[2])
    .not.toBe(json.rows[0].cells[2]);
  const printed = await kubectl(
    'get',
    'cm',
    '-A',
    '-l',
    'test',
    '--chunk-size=1',
    '--sort-by=.metadata.name',
  );
  expect(printed).toMatch(/^NAMESPACE +NAME +DATA +AGE\n\S+ +a +0 .*\n\S+ +b +0 .*\n\S+ +new +1 /);
});

test('a streaming list ends with one bookmark, and a watch resumes from any version that was sent', async () => {
  const { a, b, c, watch, setScope } = await setUp();
  const first = await watch(`${maps}&watch=1&${streaming}`);
  await admin.create(configMap(b, 'later'));
  await expect.poll(first.changes).toHaveLength(3);
  await setScope(a, b, c);
  await expect.poll(() => first.events).toHaveLength(6);
  const [, , end, later, joined, highest] = first.events.map(({ object }) => object.metadata);
  expect(first.events.map(({ type }) => type).join()).toBe(
    'ADDED,ADDED,BOOKMARK,ADDED,ADDED,BOOKMARK',
  );
  expect(end.annotations).toEqual({ 'k8s.io/initial-events-end': 'true' });
  expect(highest).toEqual({ resourceVersion: later.resourceVersion });

  await admin.delete(configMap(a, 'a'));
  const from = ({ resourceVersion }) => watch(`${maps}&watch=1&resourceVersion=${resourceVersion}`);
  await expect.poll((await from(end)).changes).toEqual(['ADDED later', 'ADDED c', 'DELETED a']);
  await expect.poll((await from(joined)).changes).toEqual(['DELETED a']);
  await expect.poll((await from({ resourceVersion: '2' })).changes).toEqual(['ERROR 410']);
});

test("a list reflects the caller's own writes", async () => {
  const { a, client, send } = await setUp();
  await send(maps);
  for (let round = 0; round < 10; round++) {
    const created = await client.create(configMap(a, 'own'));
    expect(names(await send(maps))).toContain('own');
    await client.create(configMap(a, `unselected-${round}`, {}, { labels: {} }));
    if (round % 2) await client.patch(created, { metadata: { labels: null } });
    else await client.delete(created);
    expect(names(await send(maps))).not.toContain('own');
    if (round % 2) await client.delete(created);
  }
});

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

test('an empty scope lists nothing, and its watch gets what joins', async () => {
  const { a, send, watch, setScope } = await setUp();
  await setScope();
  const { json } = await send(maps);
  expect(json.items).toEqual([]);
  const watching = await watch(`${maps}&watch=1&resourceVersion=${json.metadata.resourceVersion}`);
  await setScope(a);
  await expect.poll(watching.changes).toEqual(['ADDED a']);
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

test('Namespaces are those of the scope, with a stand-in for one that may not be read', async () => {
  const { a, b, send, watch, setScope, kubectl } = await setUp({ onLeave: 'drop' });
  const { json } = await send('/api/v1/namespaces');
  expect(json.items).toEqual([
    await admin.get(Namespace, { name: a }),
    await admin.get(Namespace, { name: b }),
  ]);
  const labelled = await watch('/api/v1/namespaces?watch=1&labelSelector=colour');
  await admin.patch(json.items[1], { metadata: { labels: { colour: 'red' } } });
  await expect.poll(labelled.changes).toEqual([`ADDED ${b}`]);
  await setScope(a, 'kube-public');
  await expect.poll(labelled.changes).toEqual([`ADDED ${b}`, `DELETED ${b}`]);
  await expect
    .poll(() => kubectl('get', 'ns'))
    .toMatch(
      new RegExp(`^NAME +STATUS +AGE\n${a} +Active +\\d+[sm]\nkube-public +Active +<unknown>\n$`),
    );
  expect(names(await send(`/api/v1/namespaces?fieldSelector=metadata.name!%3D${a}`))).toEqual([
    'kube-public',
  ]);
});

test('a self-review of a list in all namespaces is answered for the scope', async () => {
  const { kubectl } = await setUp({ role: 'view' });
  const canI = (...args) =>
    kubectl('auth', 'can-i', ...args, '-A').then(
      () => true,
      () => false,
    );
  const questions = [
    'watch deployments.apps',
    'list namespaces',
    'list secrets',
    'delete pods',
    'list nodes',
  ];
  expect(await Promise.all(questions.map((it) => canI(...it.split(' '))))).toEqual([
    true,
    true,
    false,
    false,
    false,
  ]);
});

test("writes in protobuf, cluster-scoped kinds and impersonation get the server's own answers", async () => {
  const { a, kubectl, send } = await setUp();
  await send(maps);
  await kubectl('create', 'configmap', 'typed', '-n', a, '--from-literal=x=1');
  expect((await admin.get(ConfigMap, { namespace: a, name: 'typed' })).data).toEqual({ x: '1' });
  const one = await send(`/api/v1/namespaces/${a}/configmaps/typed`, {
    headers: { accept: accepts.protobuf },
  });
  expect(one.raw).toMatch(/^k8s\0/);
  expect((await send('/api/v1/nodes')).json.message).toContain('at the cluster scope');
  expect((await send(maps, { headers: { 'impersonate-user': 'admin' } })).json.message).toContain(
    'cannot impersonate',
  );
});

test.for([accepts.protobuf, 'application/json'])(
  "a write's version is read from %s",
  async (accept) => {
    const { a, open, send } = await setUp();
    await send(maps);
    async function patch(metadata) {
      const { headers, body } = await open(`/api/v1/namespaces/${a}/configmaps/a`, {
        method: 'PATCH',
        headers: { accept, 'content-type': 'application/merge-patch+json' },
        body: Buffer.from(JSON.stringify({ metadata, data: { long: 'x'.repeat(20_000) } })),
      });
      expect(accept).toContain(headers['content-type']);
      return writtenVersion(headers['content-type'], await buffer(body));
    }
    const stored = async () =>
      (await admin.get(ConfigMap, { namespace: a, name: 'a' })).metadata.resourceVersion;
    expect(await patch({ finalizers: ['test.coppice.dev/hold'] })).toBe(await stored());
    await admin.delete(configMap(a, 'a'));
    expect(await patch({ annotations: { still: 'here' } })).toBe(await stored());
    expect(await patch({ finalizers: null })).toBeUndefined();
  },
);

test('logs, exec and port-forward reach the kubelet', async () => {
  const { a, gateway, kubectl } = await setUp();
  const kubelet = createServer(await issueCertificate(['127.0.0.1'], 3_600_000), (_, response) =>
    response.end('a line\n'),
  );
  kubelet.on('upgrade', (_, socket) => {
    socket.write(
      'HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n',
    );
    socket.on('error', () => undefined).pipe(socket);
  });
  await once(kubelet.listen(0, '127.0.0.1'), 'listening');
  const status = {
    addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
    daemonEndpoints: { kubeletEndpoint: { Port: kubelet.address().port } },
  };
  const node = await admin.create({
    apiVersion: 'v1',
    kind: 'Node',
    metadata: { name: a },
    status,
  });
  onTestFinished(async () => {
    kubelet.close().closeAllConnections();
    await admin.delete(node);
  });
  const spec = { nodeName: a, containers: [{ name: 'main', image: 'unused' }] };
  await until('the pod', () =>
    admin.create({ ...Pod, metadata: { namespace: a, name: 'pod' }, spec }),
  );
  expect(await kubectl('logs', 'pod', '-n', a)).toBe('a line\n');

  const upgrade = (path, token = gateway.token) =>
    request(`${gateway.url}/api/v1/namespaces/${a}/pods/${path}`, {
      method: 'POST',
      ca: gateway.ca,
      agent: false,
      headers: { authorization: `Bearer ${token}`, connection: 'Upgrade', upgrade: 'SPDY/3.1' },
    }).end();
  for (const path of ['pod/exec?command=cat&stdout=1', 'pod/portforward']) {
    const [, socket] = await once(upgrade(path), 'upgrade');
    socket.write('echo');
    expect(String((await once(socket, 'data'))[0])).toBe('echo');
    socket.destroy();
  }
  const [missing] = await once(upgrade('none/portforward'), 'response');
  expect(JSON.parse(await text(missing)).code).toBe(404);
  const [refused] = await once(upgrade('pod/portforward', 'wrong'), 'response');
  expect(refused.resume().statusCode).toBe(401);
});

test('HTTP/1.1 is served, and only with the token', async () => {
  const { gateway, account } = await setUp();
  const get = async (path, headers) => {
    const sent = request(gateway.url + path, { ca: gateway.ca, agent: false, headers }).end();
    const [response] = await once(sent, 'response');
    return [response.statusCode, (await text(response)).trim().split('\n').length];
  };
  const bearer = (token) => ({ authorization: `Bearer ${token}` });
  expect(await get(`${maps}&watch=1&timeoutSeconds=1`, bearer(gateway.token))).toEqual([200, 2]);
  expect(await get(maps, {})).toEqual([401, 1]);
  expect(await get('/version', bearer(account.token))).toEqual([401, 1]);
});

test('bad requests are refused with their cause', async () => {
  const { a, send, metric } = await setUp({ limits: { requestBytes: 1000 } });
  const refusal = async (...args) =>
    (({ json }) => `${json.code} ${json.message}`)(await send(...args));
  expect(await refusal(`${maps}%20in`)).toMatch(/^400 .*invalid label selector/);
  expect(await refusal(`${maps}&fieldSelector=colour%3Dred`)).toMatch(/^400 .*colour/);
  expect(await refusal('/api/v1/namespaces?fieldSelector=colour%3Dred')).toMatch(/^400 .*colour/);
  expect(await refusal(`${maps}&limit=many`)).toMatch(/^400 .*limit is "many"/);
  expect(await refusal(maps, { headers: { accept: 'application/yaml' } })).toMatch(/^406 /);
  expect(await refusal('/api/v1/bindings')).toMatch(/^405 /);
  const body = Buffer.alloc(3_000_000);
  expect(await refusal(`/api/v1/namespaces/${a}/configmaps`, { method: 'POST', body })).toMatch(
    /^413 .*1000 bytes/,
  );
  expect(await metric('views')).toBe(0);
  await expect(startGateway({ client: admin, scope: allNamespaces })).rejects.toThrow(
    'whole cluster',
  );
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
