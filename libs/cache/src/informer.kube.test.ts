import { ConfigMap } from 'coppice/kube';
import { sharedControlPlane } from 'coppice/testing';
import { describe, test } from 'vitest';
import { configMap, namespaces, openCache, ours, record } from './cache.fixture.ts';
import { isList, isWatch, startRelay } from './relay.fixture.ts';

const plane = await sharedControlPlane();
const { client } = plane;

describe.concurrent('handlers', () => {
  test('get each change, with the old object; a late one gets a replay, and a removed one nothing', async ({
    expect,
  }) => {
    const [namespace] = await namespaces(plane, 1);
    await using it = await openCache(plane, { namespaces: [namespace] });
    const informer = it.cache.watch(ConfigMap, ours);
    const [early, removed] = [record(informer), record(informer)];
    await removed.registration.synced();
    removed.registration.remove();
    const changed = await client.update(configMap(namespace, 'one', { a: '1' }));
    await expect.poll(() => early.events).toHaveLength(2);
    expect(early.events[1]).toMatchObject({
      type: 'update',
      old: early.events[0].object,
      object: { data: { a: '1' } },
    });
    const late = record(informer);
    expect(late.registration.hasSynced()).toBe(false);
    await late.registration.synced();
    expect(late.events).toMatchObject([
      { type: 'add', initial: true, object: { data: { a: '1' } } },
    ]);
    await client.delete(changed);
    await expect.poll(() => late.events[1]).toMatchObject({ type: 'delete', inferred: false });
    expect(removed.events).toHaveLength(1);
    await expect(removed.registration.synced()).rejects.toThrow('stopped watching');
  });

  test('that hang or throw harm no other, and a slow one is synced only when it is done', async ({
    expect,
  }) => {
    const [namespace] = await namespaces(plane, 1);
    await using it = await openCache(plane, { namespaces: [namespace] });
    const informer = it.cache.watch(ConfigMap, ours);
    const gate = Promise.withResolvers();
    const slow = informer.addEventHandler(() => gate.promise);
    informer.addEventHandler(() => JSON.parse('{'));
    informer.addEventHandler(() => Promise.reject(new Error('no')));
    const { lines } = record(informer);
    await informer.synced();
    await client.create(configMap(namespace, 'two'));
    await expect.poll(() => lines).toHaveLength(2);
    await expect
      .poll(() => it.logs.filter(({ msg }) => msg === 'an event handler failed'))
      .toHaveLength(4);
    expect(slow.hasSynced()).toBe(false);
    await expect(slow.synced({ signal: AbortSignal.abort(new Error('enough')) })).rejects.toThrow(
      'enough',
    );
    gate.resolve();
    await slow.synced();
  });

  test('are given every object again at each resync, with no request', async ({ expect }) => {
    const [namespace] = await namespaces(plane, 1);
    await using it = await openCache(plane, { namespaces: [namespace] });
    const { events } = record(it.cache.watch(ConfigMap, { ...ours, resyncMs: 50 }));
    await expect.poll(() => events.length).toBeGreaterThan(2);
    expect(
      events.slice(1).every(({ type, old, object }) => type === 'update' && old === object),
    ).toBe(true);
    expect(await it.metric('coppice_cache_lists_total')).toBe(1);
  });
});

describe.concurrent('reads', () => {
  test('select by label, and by an index that spans namespaces and follows changes', async ({
    expect,
  }) => {
    const [a, b] = await namespaces(plane, 2);
    await Promise.all(
      [a, b].map((namespace) => client.create(configMap(namespace, 'two', { colour: 'red' }))),
    );
    await using it = await openCache(plane, { namespaces: [a, b], pageSize: 1 });
    const informer = it.cache.watch(ConfigMap, ours);
    await informer.synced();
    expect(informer.list({ labelSelector: 'test=two' })).toHaveLength(2);
    expect(informer.list({ namespace: a, labelSelector: 'test in (one,two)' })).toHaveLength(2);
    // It throws on an object with no data, which is then in no entry.
    const index = informer.index((object) => [object.data.colour]);
    expect(index.get('red')).toHaveLength(2);
    await client.update(configMap(a, 'two', { colour: 'blue' }));
    await expect.poll(() => index.get('blue')).toHaveLength(1);
    it.cache.removeNamespace(b);
    expect(index.get('red')).toEqual([]);
  });

  test('give objects that no caller can corrupt, trimmed as asked', async ({ expect }) => {
    const [namespace] = await namespaces(plane, 1);
    await client.update(configMap(namespace, 'one', { a: '1' }));
    await using it = await openCache(plane, { namespaces: [namespace] });
    const read = async (options) => {
      const informer = it.cache.watch(ConfigMap, options);
      await informer.synced();
      return informer.get({ namespace, name: 'one' });
    };
    const plain = await read({});
    expect(() => (plain.data.a = '2')).toThrow(TypeError);
    expect(() => delete plain.metadata.labels.test).toThrow(TypeError);
    expect(plain.metadata).not.toHaveProperty('managedFields');
    expect((await read({ keepManagedFields: true })).metadata.managedFields).not.toHaveLength(0);
    expect(await read({ metadataOnly: true })).toEqual({ ...ConfigMap, metadata: plain.metadata });
    const { name, uid, resourceVersion } = plain.metadata;
    expect(
      await read({ transform: ({ data }) => ({ size: Object.keys(data ?? {}).length }) }),
    ).toEqual({
      ...ConfigMap,
      metadata: { namespace, name, uid, resourceVersion },
      size: 1,
    });
    expect(await read({ fieldSelector: 'metadata.name=other' })).toBeUndefined();
  });

  test('that must be fresh use the cache when it has caught up, and the server when it has not', async ({
    expect,
  }) => {
    const [namespace] = await namespaces(plane, 1);
    const gate = Promise.withResolvers();
    await using relay = await startRelay(plane, (url) => (isWatch(url) ? gate.promise : undefined));
    await using it = await openCache(relay, { namespaces: [namespace] });
    const informer = it.cache.watch(ConfigMap, ours);
    await informer.synced();
    const name = { namespace, name: 'one' };
    const version = (await client.update(configMap(namespace, 'one', { a: '1' }))).metadata
      .resourceVersion;
    expect((await informer.getFresh(name)).data).toBeUndefined();
    expect((await informer.getFresh(name, { version })).data).toEqual({ a: '1' });
    expect(await informer.listFresh({ namespace, version })).toMatchObject([{ data: { a: '1' } }]);
    expect(
      await informer.getFresh({ namespace, name: 'kube-root-ca.crt' }, { version }),
    ).toBeUndefined();
    const lists = relay.requests.filter(isList).length;
    const waiting = informer.getFresh(name, { version, waitMs: 60_000 });
    gate.resolve();
    expect((await waiting).data).toEqual({ a: '1' });
    expect(relay.requests.filter(isList)).toHaveLength(lists);
  });
});
