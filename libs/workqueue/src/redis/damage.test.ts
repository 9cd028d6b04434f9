import { describe, test, vi } from 'vitest';
import { hour, rig as openRig } from '../rig.fixture.ts';
import { valkeyForFile } from './valkey.fixture.ts';

vi.setConfig({ maxConcurrency: 12 });

const { url, client, prefixOf } = await valkeyForFile();

/** Commands, each with a key's name under the prefix as its first argument. */
type Damage = string[];

async function inflict(prefix: string, damage: Damage) {
  const commands = damage.map((line) => line.split(' '));
  const transaction = commands.map(([verb, name, ...rest]) => [verb, prefix + name, ...rest]);
  for (const [error] of await client.multi(transaction).exec()) if (error) throw error;
}

const wholeStructures = (names: string): Damage[] =>
  names.split(' ').flatMap((name) => [[`del ${name}`], [`set ${name} text`]]);

describe.concurrent('a damaged queue', () => {
  const waiting = ['a/1', 'a/2', 'b/1'];
  const damages: Damage[] = [
    ['hdel keys a/1'],
    ['hdel keys a/1', 'zrem lane:normal:a a/1', 'zrem waiting a/1', 'zincrby backlog -1 a'],
    ['hdel keys d/delayed', 'zrem timers d/delayed'],
    ['hdel keys r/running'],
    ['hset keys a/1 {'],
    ['hset keys a/2 {"tenant":"a"}'],
    ['hset keys b/1 {"tenant":"x","wanted":"normal","since":1}'],
    ['hset keys d/delayed 7'],
    ['zrem lane:normal:a a/2'],
    ['zrem tenants:normal b'],
    ['zadd tenants:normal inf b'],
    ['hset state turn nan'],
    ['hset state turn 1e300'],
    ['zrem timers d/delayed'],
    ['hset held r 1000'],
    ['hset workers ghost {'],
    ...wholeStructures('keys lane:normal:a tenants:normal waiting backlog timers failing'),
    ...wholeStructures('runs held active state'),
    ...'workers uncharged wait stalled meta events marker'.split(' ').map((it) => [`set ${it} x`]),
  ];

  test.for(damages.map((damage) => [damage.join('; '), damage] as const))(
    'is noticed, rebuilt and worked off after %s',
    async ([, damage], { expect }) => {
      await using it = openRig(url);
      const [queue, runs] = [it.queue(), it.runs()];
      const all = [...waiting, 'd/delayed', 'f/failing', 'r/running'];
      queue.onReset((options) => all.forEach((key) => queue.add(key, options)));
      queue.work(runs.handler, { concurrency: 1 });
      queue.add('f/failing');
      (await runs.next()).fail();
      queue.add('r/running');
      const running = await runs.next();
      for (const key of waiting) queue.add(key);
      queue.addAfter('d/delayed', hour);
      await it.reaches({ depth: 3, delayed: 2, running: 1, failing: 1 });
      expect(await it.sample('workqueue_redis_losses_total')).toBe(0);

      await inflict(prefixOf(it.name), damage);
      await expect.poll(() => it.sample('workqueue_redis_losses_total')).toBe(1);
      await it.reaches({ depth: 5, running: 1 });
      running.assertHeld();
      runs.release();
      await expect.poll(() => runs.keys.slice(2).sort()).toEqual(all);
      await it.idle();
      expect(await it.sample('workqueue_redis_losses_total')).toBe(1);
    },
  );

  test('keeps its intact keys, failure counts and pause, with nobody to name them again', async ({
    expect,
  }) => {
    await using it = openRig(url);
    const [queue, runs] = [it.queue(), it.runs()];
    queue.work(runs.handler, { concurrency: 1 });
    queue.add('f/failing');
    (await runs.next()).fail();
    await it.reaches({ failing: 1 });
    await it.admin.pause(it.name);
    for (const key of waiting) queue.add(key);
    await queue.flush();
    const prefix = prefixOf(it.name);
    await inflict(prefix, ['hdel keys a/1', 'del state']);
    await expect.poll(it.status).toMatchObject({ paused: true, depth: 2, failing: 1, delayed: 1 });
    expect(runs.keys).toEqual(['f/failing']);
    await it.admin.resume(it.name);
    expect((await runs.pass(2)).sort()).toEqual(['a/2', 'b/1']);
  });

  test.for(['pausedAt', 'resumedAt'])(
    'can be paused and resumed when its %s is no time',
    async (field, { expect }) => {
      await using it = openRig(url);
      it.queue().add('a/1');
      await it.reaches({ depth: 1 });
      const prefix = prefixOf(it.name);
      await inflict(prefix, [`hset state ${field} 1e300`]);
      await it.admin.pause(it.name);
      expect(await it.status()).toMatchObject({ paused: true });
      await it.admin.resume(it.name);
      expect(await it.status()).toMatchObject({ paused: false });
    },
  );

  test('takes a key when its last loss is in the future', async ({ expect }) => {
    await using it = openRig(url);
    const [queue, runs] = [it.queue(), it.runs()];
    await inflict(prefixOf(it.name), [`hset state locksLostAt ${Date.now() + hour}`]);
    queue.add('t/1');
    queue.work(runs.handler, { concurrency: 1 });
    expect(await runs.pass(1)).toEqual(['t/1']);
  });

  test('takes a key whose lane, marker or versions have the wrong type', async ({ expect }) => {
    await using it = openRig(url);
    const [queue, runs] = [it.queue(), it.runs()];
    const prefix = prefixOf(it.name);
    await inflict(prefix, ['sadd seen:t/1 x', 'sadd past:t/1 x']);
    queue.add('t/1', { event: 'e' });
    queue.work(runs.handler, { concurrency: 1 });
    const first = await runs.next();
    expect(first).toMatchObject({ key: 't/1', recovered: true });
    first.succeed();
    await inflict(prefix, ['set lane:normal:new x']);
    queue.add('new/1');
    expect(await runs.pass(1)).toEqual(['new/1']);
  });
});

describe.concurrent('a damaged map', () => {
  const damages: Damage[] = [
    ['hdel entries a'],
    ['hdel entries a', 'zrem changes a'],
    ['hset entries a {'],
    ['hset entries a {"key":"b","stamp":1}'],
    ['zrem changes a'],
    ['del entries', 'del changes', 'del deleted', 'del revision'],
    ['set revision 1'],
    ['sadd epoch x'],
    ...wholeStructures('entries changes deleted revision'),
  ];

  test.for(damages.map((damage) => [damage.join('; '), damage] as const))(
    'is restored from a copy after %s',
    async ([, damage], { expect }) => {
      await using it = openRig(url);
      const map = it.replica().sharedMap(it.name);
      for (const key of ['a', 'b', 'gone']) map.set(key, 'v');
      await map.flush();
      map.set('gone', undefined);
      await map.flush();
      const losses = () => it.lines.filter((line) => line.includes('restoring the map')).length;

      await inflict(prefixOf(it.name, 'map'), damage);
      await expect.poll(losses).toBe(1);
      await map.flush();
      const copy = it.replica().sharedMap(it.name);
      copy.set('c', 'v');
      await copy.flush();
      await map.flush();
      for (const each of [map, copy]) {
        expect(Object.fromEntries(each.entries())).toEqual({ a: 'v', b: 'v', c: 'v' });
      }
      expect(losses()).toBe(1);
    },
  );
});
