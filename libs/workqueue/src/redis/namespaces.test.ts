import { connectRedis } from 'coppice/redis';
import { startValkey } from 'coppice/testing';
import { describe, test } from 'vitest';
import { exportQueueGauges, QueueAdmin, redisQueues } from '../index.ts';
import { as, hour, observed, Runs, usersConfig } from '../rig.fixture.ts';

/** A Valkey of the test's own, with the platform's view of it. */
async function setUp() {
  const stack = new AsyncDisposableStack();
  const valkey = stack.use(await startValkey({ config: usersConfig() }));
  const connect = (user?: Parameters<typeof as>[0]) =>
    stack.use(connectRedis(user ? as(user, valkey.url) : valkey.url, observed()));
  const platform = connect('platform');
  const { telemetry, sample } = observed();
  stack.use(exportQueueGauges(platform, { telemetry }));
  const backend = (user: Parameters<typeof as>[0], namespace?: string, seen = observed()) =>
    stack.use(redisQueues(connect(user), { namespace, ...seen }));
  const work = (queue) => {
    const runs = new Runs();
    runs.release();
    queue.work(runs.handler, { concurrency: 1 });
    return runs;
  };
  const admin = new QueueAdmin(platform);
  const root = connect().client;
  const dispose = () => stack.disposeAsync();
  return { connect, backend, work, admin, root, sample, [Symbol.asyncDispose]: dispose };
}

describe.concurrent('namespaces', () => {
  test.for([
    ['users of their own', 'operator', 'other'],
    ['one user', 'shared', 'shared'],
  ] as const)('with %s keep queues and maps of one name apart', async (row, { expect }) => {
    await using it = await setUp();
    const [shop, other] = [it.backend(row[1], 'shop'), it.backend(row[2], 'other')];
    shop.queue('q').add('a');
    for (const key of ['a', 'b']) other.queue('q').add(key);
    const maps = [shop.sharedMap('m'), other.sharedMap('m')];
    maps[0].set('k', 'v');
    for (const map of maps) await map.flush();
    expect(maps[1].get('k')).toBeUndefined();

    await expect.poll(() => it.admin.names()).toEqual(['other:q', 'shop:q']);
    await expect(it.admin.pause('q')).rejects.toThrow('choose one of other:q, shop:q');
    await expect.poll(() => it.admin.status('other:q')).toMatchObject({ name: 'q', depth: 2 });
    const depth = (namespace: string) =>
      it.sample('workqueue_depth', { name: 'q', operator_namespace: namespace });
    await expect.poll(async () => [await depth('shop'), await depth('other')]).toEqual([1, 2]);
    expect(await new QueueAdmin(it.connect('operator')).names()).toEqual(['q']);
  });

  test('that share a user are found by a reader that may not scan', async ({ expect }) => {
    await using it = await setUp();
    it.backend('shared', 'shop').queue('q');
    const admin = new QueueAdmin(it.connect('shared'));
    await expect.poll(() => admin.list()).toEqual([{ name: 'q', namespace: 'shop' }]);
  });

  test('with a user of any name work, and do not keep asking for what is refused', async ({
    expect,
  }) => {
    await using it = await setUp();
    const queue = it.backend('renamed', 'shop').queue('q');
    queue.add('a');
    const runs = it.work(queue);
    await expect.poll(() => runs.keys).toEqual(['a']);
    await expect.poll(() => it.admin.list()).toEqual([{ name: 'q', namespace: 'shop' }]);

    const count = async (section: string, pattern: RegExp) =>
      Number(pattern.exec(await it.root.info(section))?.[1]);
    const registrations = () => count('commandstats', /cmdstat_sadd:calls=(\d+)/);
    const refusals = () => count('errorstats', /NOPERM:count=(\d+)/);
    await expect.poll(registrations).toBeGreaterThan(1);
    const [refused, registered] = [await refusals(), await registrations()];
    await expect.poll(registrations).toBeGreaterThan(registered + 1);
    expect(await refusals()).toBe(refused);
  });

  test("cannot hide, break or pass for another's queue", async ({ expect }) => {
    await using it = await setUp();
    it.backend('operator').queue('q').add('a');
    it.backend('platform', 'coppice-system').queue('coppice-x').add('a');
    const { client, keys } = it.connect('other');
    const area = keys.operatorsIn('other');
    const flood = Array.from({ length: 5_000 }, (_, n) => `a${n}`);
    const depths = async () => [
      await it.sample('workqueue_depth', { name: 'q', operator_namespace: 'shop' }),
      await it.sample('workqueue_depth', { name: 'coppice-x' }),
    ];
    await client.set(`${area}queue:{q}:waiting`, 'text');
    await client.zadd(`${area}queue:{coppice-x}:waiting`, 1, 'a');
    await client.sadd(`${area}shop:queues`, 'q');

    await client.sadd(`${area}queues`, 'q', 'coppice-x', 'shop:q', 'x'.repeat(1e6));
    await expect.poll(() => it.admin.names()).toEqual(['coppice-x', 'other:q', 'shop:q']);
    await expect.poll(depths).toEqual([1, 1]);
    await client.sadd(`${area}queues`, ...flood);
    await expect.poll(depths).toEqual([1, 1]);
    expect((await it.admin.list()).length).toBeLessThanOrEqual(502);
    await client.set(`${area}queues`, 'text');
    expect(await it.admin.names()).toEqual(['coppice-x', 'q']);
    expect(await depths()).toEqual([1, 1]);

    it.backend('other').queue('own');
    await expect.poll(() => it.admin.names()).toContain('own');
  });
});

describe.concurrent('what release 0.1 stored', () => {
  const old = 'coppice:v1:operators:';

  /** A queue with one waiting key, as that release wrote it. */
  async function writeOldQueue({ root }, area: string, name: string, state = {}) {
    const prefix = `${area}queue:{${name}}:`;
    await root.sadd(`${area}queues`, name);
    await root.hset(`${prefix}state`, { turn: 1, sinceLow: 0, slots: 0, departures: 1, ...state });
    await root.hset(`${prefix}keys`, 't/old', '{"tenant":"t","wanted":"normal","since":1}');
    await root.zadd(`${prefix}lane:normal:t`, 1, 't/old');
    await root.zadd(`${prefix}tenants:normal`, 1, 't');
    await root.zadd(`${prefix}waiting`, 1, 't/old');
    await root.zadd(`${prefix}backlog`, 1, 't');
  }

  test("the platform's queue opens whole, with its pause", async ({ expect }) => {
    await using it = await setUp();
    await writeOldQueue(it, 'coppice:v1:platform:', 'coppice-x', { paused: 1 });
    const seen = observed();
    const runs = it.work(it.backend('platform', 'coppice-system', seen).queue('coppice-x'));
    const status = () => it.admin.status('coppice-x');
    await expect.poll(status).toMatchObject({ workers: 1, depth: 1, paused: true });
    await it.admin.resume('coppice-x');
    await expect.poll(() => runs.keys).toEqual(['t/old']);
    expect(await seen.sample('workqueue_redis_losses_total')).toBe(0);
  });

  test('a change by one of its replicas, during a rollout, is not damage', async ({ expect }) => {
    await using it = await setUp();
    const prefix = 'coppice:v1:platform:queue:{coppice-x}:';
    const worker = { slots: 0, beatAt: Date.now() + hour, counts: false };
    await it.root.hset(`${prefix}workers`, 'old', JSON.stringify(worker));
    const seen = observed();
    it.backend('platform', 'coppice-system', seen).queue('coppice-x');
    const lastHeartbeat = async () => Number(await it.root.hget(`${prefix}state`, 'recountUntil'));
    await expect.poll(lastHeartbeat).toBeGreaterThan(0);
    await it.root
      .multi()
      .hset(`${prefix}keys`, 't/old', '{"tenant":"t","timer":"normal"}')
      .zadd(`${prefix}timers`, Date.now() + hour, 't/old')
      .exec();
    await expect.poll(lastHeartbeat).toBeGreaterThan((await lastHeartbeat()) + 500);
    expect(await seen.sample('workqueue_redis_losses_total')).toBe(0);
  });

  test("an operator's pause passes to each namespace before any key runs", async ({ expect }) => {
    await using it = await setUp();
    await writeOldQueue(it, old, 'q', { paused: 1 });
    for (const namespace of ['shop', 'other']) {
      const queue = it.backend('shared', namespace).queue('q');
      queue.add('t/new');
      const runs = it.work(queue);
      const status = () => it.admin.status(`${namespace}:q`);
      await expect.poll(status).toMatchObject({ paused: true, workers: 1, depth: 1 });
      await it.admin.resume(`${namespace}:q`);
      await expect.poll(() => runs.keys).toEqual(['t/new']);
    }
  });

  test('the exporter passes on a pause that the new user cannot read', async ({ expect }) => {
    await using it = await setUp();
    await writeOldQueue(it, old, 'q', { paused: 1 });
    it.backend('operator').queue('q');
    await expect.poll(() => it.sample('workqueue_paused', { operator_namespace: 'shop' })).toBe(1);
  });

  test('a pause that was lifted does not pass to a namespace that comes later', async ({
    expect,
  }) => {
    await using it = await setUp();
    await writeOldQueue(it, old, 'q', { paused: 1 });
    const paused = (namespace: string) =>
      it.sample('workqueue_paused', { operator_namespace: namespace });
    it.backend('operator').queue('q');
    await expect.poll(() => paused('shop')).toBe(1);
    await it.admin.resume('q');
    await expect.poll(() => paused('shop')).toBe(0);
    it.backend('other').queue('q');
    await expect.poll(() => paused('other')).toBeDefined();
    expect(await paused('other')).toBe(0);
  });

  test('an old queue is reported until it is replaced, and then removed', async ({ expect }) => {
    await using it = await setUp();
    await writeOldQueue(it, old, 'q');
    await expect.poll(() => it.sample('workqueue_depth')).toBe(1);
    it.backend('operator').queue('q');
    await expect.poll(() => it.admin.list()).toEqual([{ name: 'q', namespace: 'shop' }]);
    // A scrape that first sees the new queue halfway through leaves the removal to the next.
    await expect
      .poll(async () => [await it.sample('workqueue_depth'), await it.root.keys(`${old}queue*`)])
      .toEqual([0, []]);
  });

  test("a map's entries are carried over, once", async ({ expect }) => {
    await using it = await setUp();
    for (const key of ['kept', 'dropped']) {
      const entry = JSON.stringify({ key, value: 'v', stamp: 1 });
      await it.root.hset(`${old}map:{m}:entries`, key, entry);
    }
    const map = it.backend('shared', 'shop').sharedMap('m');
    await map.flush();
    expect(Object.fromEntries(map.entries())).toEqual({ kept: 'v', dropped: 'v' });
    map.set('dropped', undefined);
    await map.flush();
    await it.root.hset(`${old}map:{m}:entries`, 'late', '{"key":"late","value":"v","stamp":2}');
    const copy = it.backend('shared', 'shop').sharedMap('m');
    await copy.flush();
    expect(Object.fromEntries(copy.entries())).toEqual({ kept: 'v' });
  });
});
