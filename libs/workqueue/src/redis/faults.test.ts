import { systemClock } from '#base';
import { connectRedis } from 'coppice/redis';
import { startFaultProxy, startValkey } from 'coppice/testing';
import { describe, test, vi } from 'vitest';
import type { AddOptions } from '../contract.ts';
import { redisQueues } from '../index.ts';
import {
  as,
  namespace,
  neverRetried,
  observed,
  rig as openRig,
  usersConfig,
  type RigOptions,
} from '../rig.fixture.ts';

vi.setConfig({ maxConcurrency: 20 });

/** A Valkey of the test's own, reached directly by the rig and through a proxy by `faulty`. */
async function setUpQueue(options?: RigOptions) {
  const stack = new AsyncDisposableStack();
  const valkey = stack.use(await startValkey({ config: usersConfig() }));
  const proxy = stack.use(await startFaultProxy(valkey));
  const root = stack.use(connectRedis(valkey.url, observed()));
  const rig = stack.use(openRig(as('operator', valkey.url), options));
  const proxyUrl = as('operator', `redis://127.0.0.1:${proxy.port}`);
  const prefix = `${root.keys.operatorsIn(namespace)}queue:{${rig.name}}:`;
  return {
    ...rig,
    valkey,
    proxy,
    proxyUrl,
    prefix,
    root: root.client,
    faulty: () => rig.queue(neverRetried, proxyUrl),
    expireLocks: async () => root.client.del(await root.client.keys(`${prefix}*:lock`)),
    [Symbol.asyncDispose]: () => stack.disposeAsync(),
  };
}

const modes = ['unsharded', 'sharded'];

type Setting = Awaited<ReturnType<typeof setUpQueue>>;

/** Each is given what makes the changes that are then lost. */
const losses: Record<string, (it: Setting, change: () => Promise<unknown>) => Promise<unknown>> = {
  async 'is flushed'({ root }, change) {
    await change();
    await root.flushall();
  },
  async 'restarts empty'({ valkey }, change) {
    await change();
    await valkey.stop();
    await valkey.start();
  },
  async 'restarts from an older snapshot'({ valkey, root }, change) {
    await root.save();
    await change();
    await valkey.stop();
    await valkey.start();
  },
};

describe.concurrent.for(modes)('outages, %s', (mode) => {
  const setUp = () => setUpQueue({ sharded: mode === 'sharded' });

  test('a key starts when it is taken, and does not wait for the other slots to fill', async ({
    expect,
  }) => {
    await using it = await setUp();
    const queue = it.faulty();
    for (let n = 0; n < 16; n++) queue.add(`t${n}/key`);
    await queue.flush();
    let starts = 0;
    const [started, counted] = [Promise.withResolvers<void>(), Promise.withResolvers<undefined>()];
    queue.work(
      () => {
        if (++starts === 1) it.proxy.swallow();
        started.resolve();
        return counted.promise;
      },
      { concurrency: 16 },
    );
    await started.promise;
    const { running } = await it.admin.status(it.name);
    counted.resolve(undefined);
    it.proxy.heal();
    it.proxy.reset();
    expect(running).toBeLessThan(4);
  });

  test('adds are buffered, merged and sent on return, and nothing is reset', async ({ expect }) => {
    await using it = await setUp();
    const [queue, runs, reset] = [it.faulty(), it.runs(), vi.fn()];
    queue.onReset(reset);
    queue.add('t/before');
    await queue.flush();
    it.proxy.reset(Infinity);
    for (let n = 1; n <= 5_000; n++) {
      queue.add(`t/${n % 2}`, { event: `e${n}`, versions: { pods: String(n) } });
    }
    queue.addAfter('t/delayed', 1);
    await expect(queue.flush(AbortSignal.timeout(50))).rejects.toThrow('timeout');
    expect(await it.sample('workqueue_unsent_adds')).toBe(3);
    it.proxy.heal();
    await queue.flush();
    queue.work(runs.handler, { concurrency: 1 });
    expect(await runs.pass(4)).toEqual(['t/before', 't/1', 't/0', 't/delayed']);
    expect(runs.started[2].versions).toEqual({ pods: '5000' });
    await it.idle();
    expect(reset).not.toHaveBeenCalled();
  });

  test('a worker says that it cannot work, from its start until Redis is up', async ({
    expect,
  }) => {
    await using it = await setUp();
    await it.valkey.stop();
    const [queue, runs] = [it.queue(), it.runs()];
    const worker = queue.work(runs.handler, { concurrency: 1 });
    queue.add('t/key');
    await expect.poll(worker.problem).toContain('ECONNREFUSED');
    await it.valkey.start();
    await runs.pass(1);
    await expect.poll(worker.problem).toBeUndefined();
  });

  test('a worker that Redis refuses says so', async ({ expect }) => {
    await using it = await setUp();
    const queue = it.replica().queue('coppice-hierarchy-watcher.tree');
    const worker = queue.work(it.runs().handler, { concurrency: 1 });
    await expect.poll(worker.problem).toContain('NOPERM');
    expect(it.lines.join('')).not.toContain('operator-secret');
  });

  test('closing does not wait for a Redis that is away', async ({ expect }) => {
    await using it = await setUp();
    const backend = it.replica(it.proxyUrl);
    const [queue, map, runs] = [backend.queue(it.name), backend.sharedMap(it.name), it.runs()];
    queue.work(runs.handler, { concurrency: 2 });
    queue.add('t/key');
    await runs.next();
    it.proxy.reset(Infinity);
    queue.add('t/unsent');
    map.set('k', 'v');
    const flushes = Promise.allSettled([queue.flush(), map.flush()]);
    runs.release();
    await backend[Symbol.asyncDispose]();
    expect((await flushes).map(({ status }) => status)).toEqual(['rejected', 'rejected']);
    expect(it.lines.join('')).toContain('closing with adds that did not reach Redis');
  });

  test('a full Redis refuses adds, and still lets the queue drain', async ({ expect }) => {
    await using it = await setUp();
    const [queue, runs] = [it.queue(), it.runs()];
    queue.add('t/before');
    await it.reaches({ depth: 1 });
    await it.root.config('SET', 'maxmemory', '1');
    queue.add('t/after');
    const worker = queue.work(runs.handler, { concurrency: 1 });
    expect(await runs.pass(1)).toEqual(['t/before']);
    await expect.poll(worker.problem).toContain('OOM');
    await expect.poll(() => it.lines.join('')).toContain('cannot look for stalled runs');
    await it.root.config('SET', 'maxmemory', '0');
    expect(await runs.pass(1)).toEqual(['t/after']);
  });
});

describe.concurrent.for(modes)('losses, %s', (mode) => {
  const setUp = () => setUpQueue({ sharded: mode === 'sharded' });

  test('the first runs after a loss are told that versions may be missing', async ({ expect }) => {
    await using it = await setUp();
    const [queue, runs] = [it.queue(), it.runs()];
    queue.onReset((options) => queue.add('t/key', options));
    queue.work(runs.handler, { concurrency: 1 });
    await it.reaches({ workers: 1 });
    await it.root.flushall();
    expect(await runs.next()).toMatchObject({ key: 't/key', recovered: true });
  });

  test.for(Object.keys(losses))(
    'a run is aborted before its key runs again if Redis %s',
    async (how, { expect }) => {
      await using it = await setUp();
      const [cutOff, other, runs] = [it.faulty(), it.queue(), it.runs()];
      other.onReset((options) => other.add('t/key', options));
      cutOff.work(runs.handler, { concurrency: 1 });
      await it.reaches({ workers: 1 });
      await losses[how](it, async () => {
        other.add('t/key');
        await Promise.all([other.flush(), runs.next()]);
        it.proxy.reset(Infinity);
      });
      const wasAborted = Promise.withResolvers<boolean>();
      other.work(async () => void wasAborted.resolve(runs.started[0].signal.aborted), {
        concurrency: 1,
      });
      expect(await wasAborted.promise).toBe(true);
    },
  );

  test.for(Object.keys(losses))(
    'every key is queued again if Redis %s',
    async (how, { expect }) => {
      await using it = await setUp();
      const [queue, other, runs] = [it.faulty(), it.queue(), it.runs()];
      queue.onReset((options) => queue.add('t/lost', options));
      queue.add('t/old');
      await it.reaches({ depth: 1 });
      await losses[how](it, async () => {
        queue.add('t/lost');
        await queue.flush();
        it.proxy.reset(Infinity);
      });
      // Another replica's calls, however many, must not cover up this one's loss.
      for (let n = 0; n < 50; n++) {
        other.add('t/other');
        await other.flush();
      }
      it.proxy.heal();
      other.work(runs.handler, { concurrency: 1 });
      runs.release();
      await expect.poll(() => runs.keys).toContain('t/lost');
      await it.idle();
      expect(await it.sample('workqueue_redis_losses_total')).toBeGreaterThan(0);
      expect(await it.admin.names()).toEqual([it.name]);
    },
  );
});

describe.concurrent.for(modes)('locks, %s', (mode) => {
  const setUp = () => setUpQueue({ sharded: mode === 'sharded' });

  test('a long run keeps its key for as long as Redis can be reached', async ({ expect }) => {
    await using it = await setUp();
    const [queue, runs] = [it.queue(), it.runs()];
    queue.work(runs.handler, { concurrency: 4 });
    queue.add('a/long');
    const long = await runs.next();
    queue.addAfter('b/after-two-stalled-checks', 8_000);
    expect(await runs.pass(1)).toEqual(['b/after-two-stalled-checks']);
    long.assertHeld();
  });

  test('a cut-off run is aborted before its key runs elsewhere, with its versions', async ({
    expect,
  }) => {
    await using it = await setUp();
    const [cutOff, other, runs] = [it.faulty(), it.queue(), it.runs()];
    const worker = cutOff.work(runs.handler, { concurrency: 1 });
    cutOff.add('t/key', { versions: { pods: '1' } });
    const first = await runs.next();
    first.wrote({ maps: '2' });
    await cutOff.flush();
    it.proxy.swallow();
    let abortedInTime = false;
    other.work(
      (run) => {
        abortedInTime = first.signal.aborted;
        return runs.handler(run);
      },
      { concurrency: 1 },
    );
    const second = await runs.next();
    expect(second).toMatchObject({ recovered: true, versions: { pods: '1', maps: '2' } });
    expect(abortedInTime).toBe(true);
    expect(() => first.assertHeld()).toThrow('was not renewed in time');
    await expect.poll(worker.problem).toContain('cannot reach Redis');

    first.succeed();
    it.proxy.heal();
    other.add('u/next');
    expect(await runs.pass(1)).toEqual(['u/next']);
    await it.reaches({ running: 1, failing: 1 });
    second.assertHeld();
  });

  test("a silent worker's run delays its tenant no longer than its silence", async ({ expect }) => {
    await using it = await setUp();
    const [cutOff, other, runs] = [it.faulty(), it.queue(), it.runs()];
    cutOff.work(runs.handler, { concurrency: 1 });
    for (const key of ['t/running', 't/next']) cutOff.add(key);
    await runs.next();
    const [lock] = await it.root.keys(`${it.prefix}*:lock`);
    it.proxy.reset(Infinity);
    await it.root.persist(lock);
    other.work(runs.handler, { concurrency: 1 });
    expect((await runs.next()).key).toBe('t/next');
    expect(await it.sample('workqueue_recovered_keys_total')).toBe(0);
    it.proxy.heal();
    await expect.poll(() => it.root.hget(`${it.prefix}held`, 't')).toBe('2');
    runs.release();
    await it.reaches({ running: 0 });
    expect(await it.root.exists(`${it.prefix}held`, `${it.prefix}uncharged`)).toBe(0);
  });

  test('a deadline passes even if no timer has fired, and fails the run', async ({ expect }) => {
    await using it = await setUp();
    let pausedMs = 0;
    const { telemetry } = observed({ ...systemClock, now: () => systemClock.now() + pausedMs });
    await using backend = redisQueues(it.redis, { telemetry });
    const queue = backend.queue(it.name, neverRetried);
    let refusal: unknown;
    queue.add('t/key');
    queue.work(
      async (run) => {
        pausedMs += 5_000;
        try {
          run.assertHeld();
        } catch (error) {
          refusal = error;
        }
        return undefined;
      },
      { concurrency: 1 },
    );
    await it.reaches({ failing: 1 });
    expect(String(refusal)).toContain('was not renewed in time');
  });

  test('a key goes first after one death, and is quarantined after two', async ({ expect }) => {
    await using it = await setUp();
    const [queue, runs] = [it.queue(), it.runs()];
    const worker = queue.work(runs.handler, { concurrency: 1 });
    for (const key of ['t/poison', 't/backlog']) queue.add(key);
    const die = async (failures: number) => {
      const run = await runs.next();
      expect(run.key).toBe('t/poison');
      await it.expireLocks();
      await expect.poll(() => it.admin.failing(it.name)).toMatchObject([{ failures }]);
      await expect.poll(() => run.signal.aborted).toBe(true);
      run.succeed();
    };
    await die(1);
    const before = performance.now();
    await die(2);
    expect(await runs.pass(1)).toEqual(['t/backlog']);
    queue.add('t/poison');
    queue.addAfter('t/poison', 1);
    await expect.poll(() => runs.keys.length).toBe(4);
    expect(performance.now() - before).toBeGreaterThan(5_000);
    await die(3);
    const [failing] = await it.admin.failing(it.name);
    expect(failing).toMatchObject({ quarantined: true, error: expect.stringContaining('died') });
    expect(failing.retryInMs).toBeGreaterThan(10_000);
    expect(await it.admin.retry(it.name)).toBe(1);
    await runs.pass(1);
    await it.idle();
    expect(await it.sample('workqueue_recovered_keys_total')).toBe(3);

    await worker[Symbol.asyncDispose]();
    const lasting = [];
    for (const key of await it.root.keys(`${it.prefix}*`)) {
      if ((await it.root.pttl(key)) === -1) lasting.push(key.slice(it.prefix.length));
    }
    expect(lasting.filter((key) => !['state', 'meta', 'marker', 'stalled'].includes(key))).toEqual(
      [],
    );
  });
});

describe.concurrent('maps and departures', () => {
  const setUp = () => setUpQueue();

  test.for(Object.keys(losses))('a map is restored if Redis %s', async (how, { expect }) => {
    await using it = await setUp();
    const map = it.replica(it.proxyUrl).sharedMap(it.name);
    for (const key of ['kept', 'changed', 'deleted', 'overwritten']) map.set(key, 'old');
    await map.flush();
    await losses[how](it, async () => {
      for (const key of ['changed', 'added', 'overwritten']) map.set(key, 'new');
      map.set('deleted', undefined);
      await map.flush();
      it.proxy.reset(Infinity);
    });
    const other = it.replica().sharedMap(it.name);
    await other.flush();
    other.set('overwritten', 'newest');
    await other.flush();
    it.proxy.heal();
    const wanted = { kept: 'old', changed: 'new', added: 'new', overwritten: 'newest' };
    for (const copy of [map, other]) {
      await expect.poll(() => Object.fromEntries(copy.entries())).toEqual(wanted);
    }
  });

  test("when a worker leaves, the others' keys are queued again, once", async ({ expect }) => {
    await using it = await setUp();
    const [old, ...replicas] = [it.queue(), it.queue(), it.queue()];
    const [runs, resets] = [it.runs(), [] as AddOptions[]];
    const worker = old.work(async () => undefined, { concurrency: 1 });
    await it.reaches({ workers: 1 });
    for (const queue of replicas) {
      queue.onReset((options) => {
        resets.push(options);
        queue.add('t/key', options);
      });
      queue.add('t/key', { priority: 'low' });
      await queue.flush();
    }
    await it.idle();
    await worker[Symbol.asyncDispose]();
    runs.release();
    replicas[0].work(runs.handler, { concurrency: 1 });
    await expect.poll(() => resets.length).toBe(2);
    await Promise.all(replicas.map((queue) => queue.flush()));
    await it.idle();
    expect(runs.keys).toEqual(['t/key']);
    expect(resets[0].priority).toBe('low');
  });

  test('a worker that queues its own keys again spares the others a reset', async ({ expect }) => {
    await using it = await setUp();
    const [old, other, runs, reset] = [it.queue(), it.queue(), it.runs(), vi.fn()];
    other.onReset(reset);
    const requeueOnStop = () => (old.add('t/own'), true);
    const worker = old.work(runs.handler, { concurrency: 1, requeueOnStop });
    other.work(runs.handler, { concurrency: 1 });
    await it.reaches({ workers: 2 });
    await worker[Symbol.asyncDispose]();
    expect(await runs.pass(1)).toEqual(['t/own']);
    expect(await it.root.hget(`${it.prefix}state`, 'departures')).toBe('0');
    expect(reset).not.toHaveBeenCalled();
  });

  test('the last worker to stop leaves nothing waiting', async ({ expect }) => {
    await using it = await setUp();
    const [queue, requeueOnStop] = [it.queue(), vi.fn(() => true)];
    const worker = queue.work(it.runs().handler, { concurrency: 1, requeueOnStop });
    await it.reaches({ workers: 1 });
    await worker[Symbol.asyncDispose]();
    expect(requeueOnStop).not.toHaveBeenCalled();
  });

  test('when a worker dies, one of the others that share resets gets it', async ({ expect }) => {
    await using it = await setUp();
    const [queues, reset] = [[it.faulty(), it.queue(), it.queue(), it.queue()], vi.fn()];
    for (const queue of queues) {
      queue.onReset(reset);
      queue.work(it.runs().handler, { concurrency: 1, requeueOnStop: () => true });
    }
    await it.reaches({ workers: 4 });
    it.proxy.reset(Infinity);
    await expect.poll(() => reset).toHaveBeenCalled();
    // Each has heard of the death by the time that it has stopped.
    await Promise.all(queues.slice(1).map(async (queue) => queue[Symbol.asyncDispose]()));
    expect(reset).toHaveBeenCalledOnce();
  });
});

// The worker must reconnect before its lock expires, so the other tests do not share the CPU.
describe.for(modes)('lost replies, %s', (mode) => {
  // The take that is lost is the one that goes with a finish, and a replica that leaves makes none.
  const setUp = () => setUpQueue({ sharded: mode === 'sharded', steady: true });

  test('a take whose reply is lost is asked for again, and costs no death', async ({ expect }) => {
    await using it = await setUp();
    const [queue, runs] = [it.faulty(), it.runs()];
    queue.work(runs.handler, { concurrency: 1 });
    for (const key of ['t/1', 't/2']) queue.add(key);
    const first = await runs.next();
    it.proxy.delay(3_000);
    first.succeed();
    await it.reaches({ depth: 0 });
    it.proxy.reset();
    it.proxy.heal();
    expect(await runs.next()).toMatchObject({ key: 't/2', recovered: false });
  });
});
