import { randomUUID } from 'node:crypto';
import { ConfigMap, Namespace } from 'coppice/kube';
import { expect, test } from 'vitest';
import { customKind } from '../../libs/cache/src/cache.fixture.ts';
import { accepts, streaming } from './caller.fixture.ts';
import { admin, configMap, maps, names, plane, setUp } from './protocol.fixture.ts';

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

test('an empty scope lists nothing, and its watch gets what joins', async () => {
  const { a, send, watch, setScope } = await setUp();
  await setScope();
  const { json } = await send(maps);
  expect(json.items).toEqual([]);
  const watching = await watch(`${maps}&watch=1&resourceVersion=${json.metadata.resourceVersion}`);
  await setScope(a);
  await expect.poll(watching.changes).toEqual(['ADDED a']);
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
