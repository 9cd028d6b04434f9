import { systemClock } from '#base';
import { connectRedis, redisAclRules } from 'coppice/redis';
import { createLogger, createTelemetry } from 'coppice/telemetry';
import { freePort, startValkey } from 'coppice/testing';
import * as fc from 'fast-check';
import { describe, test } from 'vitest';
import { treeOf } from '../tree/index.ts';
import { feedKeys, probationMs, versionField } from './format.ts';
import { followTree, publishTree, treeScope } from './index.ts';

const root = { name: 'root' };
const child = (name, parent = 'root') => ({ name, parent });
const names = (follower) => follower.tree && [...follower.tree.keys()].sort();

/** A server of the test's own, on which each side runs as the user that it has in production. */
async function setUp({ expect, onTestFinished }, { cluster = false } = {}) {
  const stack = new AsyncDisposableStack();
  onTestFinished(() => stack.disposeAsync());
  const config = Object.entries(redisAclRules()).map(([u, rules]) => `user ${u} on >pw ${rules}`);
  if (cluster) {
    config.push('cluster-enabled yes', `cluster-port ${await freePort()}`);
    config.push('cluster-announce-ip 127.0.0.1');
  }
  const valkey = stack.use(await startValkey({ config: config.join('\n') }));
  let skippedMs = 0;
  const lines = [];
  const telemetry = createTelemetry({
    log: createLogger({ destination: { write: (line) => lines.push(line) } }),
    clock: { ...systemClock, now: () => systemClock.now() + skippedMs },
  });
  const admin = stack.use(connectRedis(valkey.url, { telemetry })).client;
  if (cluster) {
    await admin.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16383);
    await expect.poll(() => admin.call('CLUSTER', 'INFO')).toContain('cluster_state:ok');
  }
  const scheme = cluster ? 'redis+cluster' : 'redis';
  const connect = (user) =>
    stack.use(connectRedis(`${scheme}://${user}:pw@127.0.0.1:${valkey.port}`, { telemetry }));
  const [platform, operator] = [connect('platform'), connect('operator')];
  const stoppable = () => stack.adopt(new AbortController(), (stop) => stop.abort());
  const { signal } = stoppable();
  return {
    valkey,
    admin,
    keys: feedKeys(platform),
    context: { redis: operator, telemetry, signal },
    logged: () => lines.join(''),
    skip: (ms) => (skippedMs += ms),
    follow: () => followTree(operator, { signal, telemetry }),
    publish(epoch, nodes, redis = platform) {
      const stop = stoppable();
      const publisher = publishTree(redis, { epoch, nodes, signal: stop.signal, telemetry });
      return Object.assign(publisher, { stop: () => stop.abort() });
    },
    async metric(name) {
      const line = (await telemetry.metrics.text()).split('\n').find((l) => l.startsWith(name));
      return Number(line?.split(' ').at(-1) ?? 0);
    },
  };
}

const writes = (type) => `coppice_tree_feed_writes_total{type="${type}"}`;
const staleness = 'coppice_tree_feed_staleness_seconds';

describe.concurrent('the tree feed', () => {
  test.for([false, true])('carries a snapshot, then changes (Cluster: %s)', async (cluster, t) => {
    const { expect } = t;
    const feed = await setUp(t, { cluster });
    const follower = feed.follow();
    const changes = [];
    follower.onChange(() => {
      throw new Error('harms no other listener');
    });
    follower.onChange((changed) => changes.push(changed.toSorted()));
    expect(follower.tree).toBeUndefined();

    const publisher = feed.publish(7, [root, child('a')]);
    await expect.poll(() => names(follower)).toEqual(['a', 'root']);
    publisher.set(root);
    publisher.set(child('constructor', 'a'));
    publisher.set({ ...child('a'), terminating: true });
    await expect.poll(() => follower.tree.get('a').terminating).toBe(true);
    publisher.delete('a');
    await expect
      .poll(() => changes)
      .toEqual([
        ['a', 'root'],
        ['a', 'constructor'],
        ['a', 'constructor'],
      ]);

    const late = feed.follow();
    await expect.poll(() => late.tree).toEqual(follower.tree);
  });

  test('tells an empty tree from an unknown one', async (t) => {
    const { expect } = t;
    const feed = await setUp(t);
    const follower = feed.follow();
    const changes = [];
    follower.onChange((changed) => changes.push(changed));
    feed.publish(1, []);
    await expect.poll(() => changes).toEqual([[]]);
    expect(follower.tree.size).toBe(0);
  });

  test('says when the publisher is silent, and when it is back', async (t) => {
    const feed = await setUp(t);
    const follower = feed.follow();
    t.expect(follower.isStale).toBe(false);
    await new Promise<void>((resolve) => follower.onStale(resolve));
    t.expect(follower.isStale).toBe(true);
    feed.publish(1, [root]);
    await t.expect.poll(() => follower.isStale).toBe(false);
  });

  test('moves only the change, whatever the size of the tree', async (t) => {
    const { expect } = t;
    const feed = await setUp(t);
    const many = Array.from({ length: 10_000 }, (_, i) => child(`ns-${i}`));
    const publisher = feed.publish(1, [root, ...many]);
    const follower = feed.follow();
    await expect.poll(() => follower.tree?.size).toBe(10_001);
    await feed.admin.config('RESETSTAT');
    publisher.set(child('one-more'));
    await expect.poll(() => follower.tree.has('one-more')).toBe(true);
    const stats = await feed.admin.info('stats');
    for (const way of ['input', 'output']) {
      expect(Number(RegExp(`total_net_${way}_bytes:(\\d+)`).exec(stats)[1])).toBeLessThan(50_000);
    }
  });

  test('is kept by consumers through a wipe and an outage, and restored', async (t) => {
    const { expect } = t;
    const feed = await setUp(t);
    const publisher = feed.publish(1, [root, child('a'), child('b')]);
    const follower = feed.follow();
    await expect.poll(() => follower.tree?.size).toBe(3);
    const changes = [];
    follower.onChange((changed) => changes.push(...changed));

    await feed.admin.flushall();
    await expect.poll(() => feed.admin.hlen(feed.keys.snapshot)).toBe(4);
    await feed.valkey.stop();
    publisher.delete('b');
    await expect.poll(() => feed.metric(staleness)).toBeGreaterThan(2);
    expect(names(follower)).toEqual(['a', 'b', 'root']);

    await feed.valkey.start();
    await expect.poll(() => changes).toEqual(['b']);
    await expect.poll(() => feed.metric(staleness)).toBeLessThan(2);
  });

  test.for([
    'hdel a',
    'hset stranger {"name":"stranger"}',
    'hset a {',
    'hset a {"name":"root"}',
    'set text',
  ])('is written anew when its snapshot is damaged by %s', async (damage, t) => {
    const { expect } = t;
    const [command, ...args] = damage.split(' ');
    const feed = await setUp(t);
    const nodes = [root, child('a')];
    feed.publish(1, nodes);
    await expect.poll(() => feed.metric(writes('snapshot'))).toBe(1);
    await feed.admin.call(command, feed.keys.snapshot, ...args);
    const follower = feed.follow();
    await expect.poll(() => feed.metric(writes('snapshot'))).toBe(2);
    await expect.poll(() => follower.tree).toEqual(treeOf(nodes));
  });

  test("passes to a later term, and refuses the earlier one's writes", async (t) => {
    const { expect } = t;
    const feed = await setUp(t);
    const follower = feed.follow();
    const deposed = feed.publish(9, [root, child('old')]);
    await expect.poll(() => names(follower)).toEqual(['old', 'root']);
    feed.publish(10, [root, child('new')]);
    await expect.poll(() => names(follower)).toEqual(['new', 'root']);

    const refused = await feed.metric(writes('refused'));
    deposed.set(child('late'));
    await expect.poll(() => feed.metric(writes('refused'))).toBeGreaterThan(refused + 1);
    expect(await feed.admin.hexists(feed.keys.snapshot, 'late')).toBe(0);
    expect(names(follower)).toEqual(['new', 'root']);
  });

  test('is refused when a deposed publisher writes it after a wipe', async (t) => {
    const { expect } = t;
    const feed = await setUp(t);
    const follower = feed.follow();
    const holder = feed.publish(10, [root, child('new')]);
    await expect.poll(() => follower.tree?.size).toBe(2);
    holder.stop();
    await feed.admin.flushall();
    const deposed = feed.publish(9, [root]);
    await expect.poll(feed.logged).toContain('refused an older tree');
    deposed.stop();
    expect(names(follower)).toEqual(['new', 'root']);
    feed.publish(11, [root, child('newer')]);
    await expect.poll(() => names(follower)).toEqual(['newer', 'root']);
  });

  test('recovers when epochs start again, as after a restore of etcd', async (t) => {
    const { expect } = t;
    const feed = await setUp(t);
    const follower = feed.follow();
    const before = feed.publish(5_000, [root, child('before')]);
    await expect.poll(() => follower.tree?.size).toBe(2);
    before.stop();
    feed.publish(3, [root, child('after')]);
    await expect.poll(() => feed.metric(writes('refused'))).toBeGreaterThan(1);
    feed.skip(probationMs);
    await expect.poll(() => feed.admin.hget(feed.keys.snapshot, versionField)).toMatch(/^3-/);
    await expect.poll(feed.logged).toContain('refused an older tree');
    feed.skip(probationMs);
    await expect.poll(() => names(follower)).toEqual(['after', 'root']);
  });

  test("cannot be written by the operators' user", async (t) => {
    const { expect } = t;
    const feed = await setUp(t);
    feed.publish(1, [root], feed.context.redis);
    await expect.poll(feed.logged).toContain('NOPERM');
    expect(await feed.admin.dbsize()).toBe(0);
  });

  test('converges after any mix of changes, new terms and lost keys', async (t) => {
    const { expect } = t;
    const feed = await setUp(t);
    const follower = feed.follow();
    const model = new Map();
    let epoch = 1;
    let publisher = feed.publish(epoch, []);
    const name = fc.constantFrom(...'abcdef');
    const action = fc.constantFrom('set', 'set', 'set', 'delete', 'term', 'snapshot', 'log');
    const steps = await fc.sample(fc.tuple(action, name, name), { seed: 5, numRuns: 300 });
    for (const [i, [what, a, b]] of steps.entries()) {
      if (what === 'set') publisher.set(model.set(a, child(a, b)).get(a));
      else if (what === 'delete') [model, publisher].forEach((tree) => tree.delete(a));
      else if (what === 'term') {
        publisher.stop();
        publisher = feed.publish(++epoch, model.values());
      } else await feed.admin.del(feed.keys[what]);
      if (i % 60 === 59) await expect.poll(() => follower.tree).toEqual(treeOf(model.values()));
    }
  });
});

describe.concurrent('treeScope', () => {
  test('gives the subtrees with their tenants, and follows a move', async (t) => {
    const { expect } = t;
    const feed = await setUp(t);
    const nodes = [root, child('a'), child('b'), { ...child('a1', 'a'), terminating: true }];
    const publisher = feed.publish(1, nodes);
    const scopes = treeScope({ subtrees: ['a'] })(feed.context)[Symbol.asyncIterator]();
    const next = async () => Object.fromEntries((await scopes.next()).value);
    expect(await next()).toEqual({ a: 'a', a1: 'a' });
    const afterMove = next();
    const follower = feed.follow();
    publisher.set({ ...child('a'), labels: { alters: 'no scope' } });
    await expect.poll(() => follower.tree?.get('a').labels).toBeDefined();
    publisher.set(child('a', 'b'));
    expect(await afterMove).toEqual({ a: 'b', a1: 'b' });
  });

  test('gives an adopted tree the one tenant that was published, or leaves it out', async (t) => {
    const { expect } = t;
    const feed = await setUp(t);
    const adopted = [{ name: 'old' }, child('old1', 'old')].map((it) => ({ ...it, tenant: 'old' }));
    feed.publish(1, [{ ...root, root: 'root', tenant: 'root' }, ...adopted]);
    const first = async (options) => {
      const scopes = treeScope(options)(feed.context)[Symbol.asyncIterator]();
      return Object.fromEntries((await scopes.next()).value);
    };
    expect(await first({})).toEqual({ root: 'root', old: 'old', old1: 'old' });
    expect(await first({ adopted: false })).toEqual({ root: 'root' });
  });

  test('names what is wrong with its set-up', ({ expect }) => {
    expect(() => treeScope({ subtrees: [''] })).toThrow('subtrees has ""');
    expect(() => treeScope()({})).toThrow('set REDIS_URL');
  });
});
