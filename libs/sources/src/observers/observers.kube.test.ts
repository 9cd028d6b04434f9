import { once } from 'node:events';
import { systemClock } from '#base';
import { Cache } from 'coppice/cache';
import { ConfigMap } from 'coppice/kube';
import { connectRedis, redisAclRules } from 'coppice/redis';
import { createLogger, createTelemetry } from 'coppice/telemetry';
import { sharedControlPlane, startFaultProxy, startValkey } from 'coppice/testing';
import { memoryQueues, redisQueues } from 'coppice/workqueue';
import { describe, test } from 'vitest';
import { Observers } from './index.ts';

const quick = { intervalMs: 50, timeoutMs: 60_000, failureThreshold: 1 };

/** Replicas that observe one ConfigMap's imaginary cluster, whose answer the test sets. */
async function setUp({ expect, onTestFinished }, { memory = false } = {}) {
  const stack = new AsyncDisposableStack();
  onTestFinished(() => stack.disposeAsync());
  const { client, createNamespace } = await sharedControlPlane();
  const namespace = await createNamespace('observers');
  const config = `user operator on >pw ${redisAclRules().operator}`;
  const valkey = stack.use(await startValkey({ config }));
  const create = (name) => client.create({ ...ConfigMap, metadata: { namespace, name } });
  const world = {
    client,
    valkey,
    create,
    object: await create('search'),
    answer: async () => ({ leader: 'a' }),
    probes: [],
    /** The reconciles asked for. The queue makes one of those that name one event. */
    events: new Map(),
    skippedMs: 0,
    async moreProbes(count = 3) {
      const wanted = world.probes.length + count;
      await expect.poll(() => world.probes.length).toBeGreaterThanOrEqual(wanted);
    },
    async replica({ namespaces = [namespace], ...options } = {}) {
      const own = stack.use(new AsyncDisposableStack());
      const clock = { ...systemClock, now: () => systemClock.now() + world.skippedMs };
      const telemetry = createTelemetry({ log: createLogger({ level: 'silent' }) });
      const proxy = own.use(await startFaultProxy({ port: valkey.port }));
      const redis = own.use(
        connectRedis(`redis://operator:pw@127.0.0.1:${proxy.port}`, { telemetry }),
      );
      const queues = own.use(
        memory ? memoryQueues({ lease: false, telemetry }) : redisQueues(redis, { telemetry }),
      );
      const cache = own.use(new Cache({ client, namespaces, telemetry }));
      const observers = new Observers({
        name: 'search.clusters',
        kind: ConfigMap,
        run(probe, context) {
          world.probes.push({ probe, observers, at: Date.now(), ...context });
          return world.answer(context);
        },
        ...options,
      });
      const { signal } = own.adopt(new AbortController(), (stop) => stop.abort());
      const enqueue = (_, { event, versions, cause }) => {
        if (event) world.events.set(event, versions);
        world.lastCause = cause;
      };
      const context = { cache, queues, signal, enqueue, telemetry: { ...telemetry, clock } };
      own.use(observers.source(context));
      const changes = [];
      observers.onChange((_, previous, current) => changes.push([previous, current]));
      await cache.settled();
      const map = queues.sharedMap('search.clusters.observers');
      return Object.assign(observers, {
        cache,
        changes,
        stored: () => map.flush().then(() => [...map.entries()].length),
        kill: () => proxy[Symbol.asyncDispose](),
        end: () => own.disposeAsync(),
      });
    },
  };
  return world;
}

const hang = ({ signal }) => once(signal, 'abort');
const fail = () => Promise.reject(new Error('refused'));
const known = (leader) => ({ value: { leader } });

describe.concurrent('observers', () => {
  test.for([false, true])('enqueue when the leader changes (memory: %s)', async (memory, t) => {
    const { expect } = t;
    const world = await setUp(t, { memory });
    const replica = await world.replica({ same: (a, b) => a.value?.leader === b.value?.leader });
    const observe = () => replica.observe(world.object, {}, quick);
    const steps = [
      [fail, { failure: 'refused' }, 0],
      [async () => ({ leader: 'a' }), known('a'), 1],
      [async () => ({ leader: 'a', load: 2 }), { value: { leader: 'a', load: 2 } }, 1],
      [async () => ({ leader: 'b' }), known('b'), 2],
      [fail, { failure: 'refused' }, 3],
    ];
    for (const [answer, observation, reconciles] of steps) {
      world.answer = answer;
      await expect.poll(observe).toEqual(observation);
      await world.moreProbes();
      expect(world.events.size).toBe(reconciles);
    }
    expect(replica.changes).toHaveLength(steps.length);
    expect(world.lastCause).toEqual({ type: 'observer', name: 'search.clusters' });
  });

  test('tell listeners on every replica, after the state is stored', async (t) => {
    const { expect } = t;
    const world = await setUp(t);
    const [one, two] = [await world.replica(), await world.replica()];
    await two.stop(world.object); // It has joined once this returns.
    const [heard, unheard] = [[], []];
    one.onChange(() => {
      throw new Error('harms no other listener');
    });
    one.onChange(async (key, previous, current) =>
      heard.push([key.name, previous, current, await two.observe(world.object, {}, quick)]),
    );
    one.onChange((key) => unheard.push(key))[Symbol.dispose]();
    await one.observe(world.object, {}, quick);
    await expect.poll(() => heard).toEqual([['search', {}, known('a'), known('a')]]);
    await expect.poll(() => two.changes).toEqual([[{}, known('a')]]);
    expect(unheard).toEqual([]);
    const { resourceVersion } = world.object.metadata;
    expect([...world.events.values()].map(Object.values)).toEqual([[resourceVersion]]);
  });

  test('probe once an interval, however many replicas and calls there are', async (t) => {
    const { expect } = t;
    const world = await setUp(t);
    const replicas = [await world.replica(), await world.replica(), await world.replica()];
    const startedAt = Date.now();
    while (world.probes.length < 8) {
      for (const replica of replicas) await replica.observe(world.object, {}, { intervalMs: 300 });
      await new Promise((resolve) => setTimeout(resolve, 20));
    }
    expect(world.probes.length).toBeLessThanOrEqual((Date.now() - startedAt) / 300 + 2);
  });

  test('count failures in a row across replicas', async (t) => {
    const world = await setUp(t);
    const replicas = [await world.replica(), await world.replica(), await world.replica()];
    const settings = { ...quick, intervalMs: 10, failureThreshold: 2 };
    const observe = () => replicas[0].observe(world.object, {}, settings);
    await t.expect.poll(observe).toEqual(known('a'));
    world.answer = async () => (world.probes.length % 2 ? fail() : { leader: 'a' });
    await world.moreProbes(60);
    t.expect(replicas[0].changes).toEqual([[{}, known('a')]]);
  });

  test('are replaced by new settings at once, and keep their state', async (t) => {
    const { expect } = t;
    const world = await setUp(t);
    const [one, two] = [await world.replica(), await world.replica()];
    await expect.poll(() => one.observe(world.object, 'old', quick)).toEqual(known('a'));
    world.answer = hang;
    await world.moreProbes(1);
    const { signal } = world.probes.at(-1);
    const hourly = { ...quick, intervalMs: 3_600_000 };
    expect(await two.observe(world.object, 'new', hourly)).toEqual(known('a'));
    await expect.poll(() => world.probes.at(-1).probe).toBe('new');
    expect(signal.aborted).toBe(true);
    expect(one.changes).toHaveLength(1);
  });

  test.for([
    ['is deleted', (world) => world.client.delete(world.object)],
    ['leaves the scope', (_, replica) => replica.cache.setNamespaces([])],
    ['is no longer wanted', (world, replica) => replica.stop(world.object)],
  ])('stop, and cancel a probe, when the object %s', async ([, end], t) => {
    const world = await setUp(t);
    const replica = await world.replica();
    await t.expect.poll(() => replica.observe(world.object, {}, quick)).toEqual(known('a'));
    world.answer = hang;
    await world.moreProbes(1);
    await end(world, replica);
    await t.expect.poll(() => world.probes.at(-1).signal.aborted).toBe(true);
    await t.expect.poll(replica.stored).toBe(0);
    t.expect(replica.changes).toHaveLength(1);
  });

  test.for(['deleted', 'out of scope'])(
    'forget an object %s while all were down',
    async (how, t) => {
      const world = await setUp(t);
      const first = await world.replica();
      await t.expect.poll(() => first.observe(world.object, {}, quick)).toEqual(known('a'));
      await first.end();
      if (how === 'deleted') await world.client.delete(world.object);
      const second = await world.replica(how === 'deleted' ? {} : { namespaces: [] });
      await t.expect.poll(() => ((world.skippedMs += 10_000), second.stored())).toBe(0);
    },
  );

  test('keep their state, with no false change, through a death and a wipe', async (t) => {
    const { expect } = t;
    const world = await setUp(t);
    const first = await world.replica();
    await expect.poll(() => first.observe(world.object, {}, quick)).toEqual(known('a'));
    await expect.poll(() => world.events.size).toBe(1);
    world.answer = hang;
    await world.moreProbes(1);
    await first.kill();
    world.answer = async () => ({ leader: 'a' });

    const second = await world.replica();
    await world.moreProbes();
    await world.valkey.stop();
    await world.valkey.start();
    await world.moreProbes();
    const third = await world.replica();
    await expect.poll(third.stored).toBe(2);
    expect(await third.observe(world.object, {}, quick)).toEqual(known('a'));
    expect([...second.changes, ...third.changes]).toEqual([]);
    expect(world.events.size).toBe(1);
  });

  test('count a time-out as a failure, and an inconclusive probe as nothing', async (t) => {
    const world = await setUp(t);
    const replica = await world.replica();
    const observe = () => replica.observe(world.object, {}, { ...quick, timeoutMs: 30 });
    world.answer = async () => undefined;
    await observe();
    await world.moreProbes();
    t.expect(await observe()).toEqual({});
    world.answer = () => new Promise(() => {});
    await t.expect.poll(observe).toEqual({ failure: 'no answer within 30 ms' });
  });

  test('make no more probes at once than their concurrency', async (t) => {
    const world = await setUp(t);
    const replica = await world.replica({ concurrency: 2 });
    let [running, most] = [0, 0];
    world.answer = async () => {
      most = Math.max(most, ++running);
      await new Promise((resolve) => setTimeout(resolve, 40));
      return --running;
    };
    for (const name of 'abcdef') {
      await replica.observe(await world.create(name), {}, { ...quick, tenant: name });
    }
    await world.moreProbes(20);
    t.expect(most).toBe(2);
    replica.setConcurrency(6);
    await t.expect.poll(() => most).toBeGreaterThan(2);
  });

  test("leave a slot for other tenants when one's hangs could fill them all", async (t) => {
    const world = await setUp(t);
    const replica = await world.replica({ concurrency: 4 });
    world.answer = async (context) => (context.key.name === 'search' ? 1 : hang(context));
    const forEver = { ...quick, timeoutMs: 3_600_000, tenant: 'noisy' };
    for (const name of 'abcdefgh') await replica.observe(await world.create(name), {}, forEver);
    await t.expect.poll(() => world.probes.length).toBeGreaterThanOrEqual(3);
    await replica.observe(world.object, {}, quick);
    await world.moreProbes(10);
    t.expect(world.probes.filter(({ key }) => key.name !== 'search')).toHaveLength(3);
  });

  test('put a probe off only briefly, however long an earlier one was put off', async (t) => {
    const world = await setUp(t);
    const replica = await world.replica();
    const hourly = { ...quick, intervalMs: 3_600_000 };
    const answers = [undefined, 1, undefined, undefined, 2];
    world.answer = async () => answers.shift();
    await t.expect.poll(() => replica.observe(world.object, 'a', hourly)).toEqual({ value: 1 });
    world.skippedMs = 3_600_000;
    await t.expect.poll(() => replica.observe(world.object, 'b', hourly)).toEqual({ value: 2 });
  });

  test('say what to do if their source is in no controller', async ({ expect }) => {
    const observers = new Observers({ name: 'idle', kind: ConfigMap, run: fail });
    await expect(observers.observe({ metadata: {} }, {})).rejects.toThrow('put their source in');
  });
});
