import { hostname } from 'node:os';
import { describe, test } from 'vitest';
import type { Workqueue } from './contract.ts';
import { hour, type Rig } from './rig.fixture.ts';

const event = (name: string, version = '1') => ({
  type: 'event',
  verb: 'updated',
  kind: 'ConfigMap',
  namespace: 't',
  name,
  version,
});

/** What every back end must remember of a key, and say of its progress. */
export function historySuite(open: () => Rig) {
  const runsOf = async (queue: Workqueue, key: string) => (await queue.inspect(key)).runs;

  describe.concurrent('run history', () => {
    test("a run's causes, writes and notes reach every replica, and the next run", async ({
      expect,
    }) => {
      await using rig = open();
      const [a, b, runs] = [rig.queue(), rig.queue(), rig.runs()];
      for (const version of ['1', '2']) {
        for (const queue of [a, b]) {
          queue.add('t/key', { event: version, cause: event('settings', version) });
          await queue.flush();
        }
      }
      a.add('t/key');
      await a.flush();
      const causes = [
        { ...event('settings', '2'), count: 2 },
        { type: 'add', count: 1 },
      ];
      expect(await b.inspect('t/key')).toMatchObject({
        tenant: 't',
        waiting: { causes },
        runs: [],
      });

      a.work(runs.handler, { concurrency: 1 });
      const first = await runs.next();
      expect(first).toMatchObject({ causes, previous: undefined });
      expect((await b.inspect('t/key')).running).toMatchObject({ replica: hostname(), causes });
      const write = { verb: 'apply', kind: 'Secret', namespace: 't', name: 'copy', version: '3' };
      first.recordWrite(write);
      first.note({ traceId: 'abc' });
      first.succeed({ requeueAfterMs: 1 });

      const second = await runs.next();
      expect(second.causes).toEqual([{ type: 'timer', count: 1 }]);
      expect(second.previous).toMatchObject({
        result: 'succeeded',
        causes,
        writes: [write],
        notes: { traceId: 'abc' },
        replica: hostname(),
        requeueAfterMs: 1,
      });
      expect(Math.abs(second.previous!.startedAt - Date.now())).toBeLessThan(hour);
      expect(await runsOf(b, 't/key')).toEqual([second.previous]);
      expect(await b.inspect('t/unknown')).toEqual({ key: 't/unknown', runs: [] });
    });

    test("each result is recorded with the error's class, and never its message", async ({
      expect,
    }) => {
      await using rig = open();
      const queue = rig.queue({ backoff: { baseMs: 1, maxMs: 1 } });
      const errors = [
        Object.assign(new Error('hunter2'), {
          name: 'ConflictError',
          status: 409,
          code: 'hunter2',
        }),
        new DOMException('hunter2', 'TimeoutError'),
        'hunter2',
      ];
      const results = [
        { skipped: 'not-synced', requeueAfterMs: 1 },
        { terminal: new TypeError('hunter2') },
      ];
      queue.work(
        async () => {
          if (errors.length > 0) throw errors.shift();
          return results.shift();
        },
        { concurrency: 1 },
      );
      queue.add('t/key');
      await expect.poll(() => runsOf(queue, 't/key')).toHaveLength(5);
      const records = (await runsOf(queue, 't/key')).reverse();
      expect(records.map((it) => [it.causes[0].type, it.result, it.reason])).toEqual([
        ['add', 'failed', 'ConflictError 409'],
        ['retry', 'timed-out', 'TimeoutError 23'],
        ['retry', 'failed', undefined],
        ['retry', 'skipped', 'not-synced'],
        ['timer', 'terminal', 'TypeError'],
      ]);
      expect(JSON.stringify(records)).not.toContain('hunter2');
      expect(await rig.gauge('since_success_seconds')).toBeUndefined();
    });

    test('a key is terminal until a run ends otherwise, but for one that is put off', async ({
      expect,
    }) => {
      await using rig = open();
      const [queue, runs] = [rig.queue(), rig.runs()];
      queue.work(runs.handler, { concurrency: 1 });
      const results = [
        { terminal: new Error('bad spec') },
        { skipped: 'later', requeueAfterMs: hour },
        {},
      ];
      for (const [n, result] of results.entries()) {
        queue.add('t/key');
        (await runs.next()).succeed(result);
        await expect.poll(() => runsOf(queue, 't/key')).toHaveLength(n + 1);
        expect((await queue.inspect('t/key')).terminal?.error).toBe(n < 2 ? 'bad spec' : undefined);
        expect(await rig.gauge('terminal_keys')).toBe(n < 2 ? 1 : 0);
      }
    });

    test('causes, writes, notes, names and runs are bounded', async ({ expect }) => {
      await using rig = open();
      const [queue, runs] = [rig.queue(), rig.runs()];
      for (let n = 0; n < 30; n++) {
        queue.add('t/key', { cause: event(`${n} é\n"`.padEnd(9_000, 'x')) });
        if (n % 10 === 9) await queue.flush();
      }
      queue.work(runs.handler, { concurrency: 1 });
      const run = await runs.next();
      for (let n = 0; n < 30; n++) {
        run.recordWrite({ verb: 'create', kind: 'Pod', name: String(n) });
        run.note({ [n]: 'y'.repeat(9_000) });
      }
      run.succeed();
      await expect.poll(() => runsOf(queue, 't/key')).toHaveLength(1);
      const [record] = await runsOf(queue, 't/key');
      expect(record).toMatchObject({ moreCauses: 22, moreWrites: 22 });
      expect(record.causes.at(-1)?.name).toBe('29 é\n"'.padEnd(253, 'x'));
      expect([record.causes.length, record.writes.length]).toEqual([8, 8]);
      expect(Object.values(record.notes!)).toEqual(Array(8).fill('y'.repeat(253)));

      for (let n = 0; n < 7; n++) {
        queue.add('t/key', { cause: { type: `later-${n}` } });
        await runs.pass(1);
      }
      await expect
        .poll(async () => (await runsOf(queue, 't/key')).map(({ causes }) => causes[0].type))
        .toEqual([6, 5, 4, 3, 2].map((n) => `later-${n}`));
    });

    test('keys that come and go push the oldest histories out', async ({ expect }) => {
      await using rig = open();
      const queue = rig.queue();
      const keyOf = (n: number) => `t/${n}`.padEnd(20_000, 'k');
      queue.work(async () => undefined, { concurrency: 1 });
      for (let n = 0; n < 450; n++) queue.add(keyOf(n));
      await expect.poll(() => runsOf(queue, keyOf(449)), { timeout: 60_000 }).toHaveLength(1);
      expect(await runsOf(queue, keyOf(0))).toEqual([]);
      expect(await runsOf(queue, keyOf(100))).toHaveLength(1);
    });

    test('a key says what it waits for, and its record says what it waited for', async ({
      expect,
    }) => {
      await using rig = open();
      const [queue, runs] = [rig.queue(), rig.runs()];
      const waitsLong = (key: string) =>
        expect.poll(async () => (await queue.inspect(key)).waiting?.forMs).toBeGreaterThan(100);
      queue.add('a/first');
      await waitsLong('a/first');
      queue.work(runs.handler, { concurrency: 1 });
      const first = await runs.next();
      for (const key of ['a/first', 'b/1', 'b/2', 'b/3']) {
        queue.add(key);
        await queue.flush();
      }
      queue.add('c/low', { priority: 'low' });
      queue.addAfter('d/later', hour, { cause: { type: 'channel' } });
      await queue.flush();
      await waitsLong('c/low');
      expect((await queue.inspect('b/3')).waiting).toMatchObject({ ahead: 2, priority: 'normal' });
      expect(await queue.inspect('a/first')).toMatchObject({ waiting: { ahead: 0 }, running: {} });
      expect((await queue.inspect('d/later')).timer).toMatchObject({ reason: 'requeue' });
      first.succeed();
      await runs.pass(5);
      await rig.reaches({ depth: 0, running: 0 });
      const reasons = async (key: string) => (await runsOf(queue, key)).map((it) => it.waitedFor);
      expect(await Promise.all(['a/first', 'b/1', 'b/2', 'c/low'].map(reasons))).toEqual([
        ['previous-run', 'worker'],
        ['slot'],
        ['tenant-backlog'],
        ['low-priority'],
      ]);

      queue.addAfter('d/later', 1, { cause: { type: 'sooner' } });
      const later = await runs.next();
      expect(later.causes).toEqual([{ type: 'sooner', count: 1 }]);
      later.fail('no');
      await expect
        .poll(() => queue.inspect('d/later'))
        .toMatchObject({ timer: { reason: 'backoff' }, failing: { failures: 1, error: 'no' } });
    });

    test('a description that is too long is refused', async ({ expect }) => {
      await using rig = open();
      const description = { kind: 'x'.repeat(5_000) };
      expect(() => rig.replica().queue(rig.name, { description })).toThrow('it may have 4096');
    });
  });

  describe.concurrent('progress', () => {
    test("one tenant's failing keys are no stall, and a second tenant's make one", async ({
      expect,
    }) => {
      await using rig = open();
      const [queue, runs] = [rig.queue(), rig.runs()];
      queue.work(runs.handler, { concurrency: 1 });
      queue.add('healthy/1');
      await runs.pass(1);
      await expect.poll(() => rig.gauge('since_success_seconds')).toBeGreaterThan(0);
      for (let n = 0; n < 8; n++) {
        queue.add(`broken/${n}`);
        (await runs.next()).fail();
      }
      await rig.reaches({ failing: 8 });
      expect(await rig.gauge('stalled_seconds')).toBe(0);
      expect(await rig.gauge('failing_tenants')).toBe(1);

      queue.add('healthy/1');
      (await runs.next()).fail();
      await rig.reaches({ failing: 9 });
      await expect.poll(() => rig.gauge('stalled_seconds')).toBeGreaterThan(0.2);

      queue.add('healthy/1');
      await runs.pass(1);
      await expect.poll(() => rig.gauge('stalled_seconds')).toBe(0);
    });

    test('it is a stall if every key ends in a terminal error', async ({ expect }) => {
      await using rig = open();
      const queue = rig.queue();
      queue.work(async () => ({ terminal: new Error('no') }), { concurrency: 1 });
      for (const key of ['a/1', 'b/1']) queue.add(key);
      await expect.poll(() => rig.gauge('terminal_keys')).toBe(2);
      await expect.poll(() => rig.gauge('stalled_seconds')).toBeGreaterThan(0.2);
    });

    test('runs that hang are a stall, though a slot is free', async ({ expect }) => {
      await using rig = open();
      const [queue, runs] = [rig.queue(), rig.runs()];
      queue.work(runs.handler, { concurrency: 4 });
      for (let n = 0; n < 3; n++) queue.add(`t/${n}`);
      await rig.reaches({ running: 3 });
      await expect.poll(() => rig.gauge('stalled_seconds')).toBeGreaterThan(0.2);
      expect(await rig.gauge('oldest_running_seconds')).toBeGreaterThan(0.2);
      runs.release();
      await expect.poll(() => rig.gauge('stalled_seconds')).toBe(0);
    });
  });
}
