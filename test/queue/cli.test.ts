import { connectRedis } from 'coppice/redis';
import { run, startValkey } from 'coppice/testing';
import { QueueAdmin, redisQueues } from 'coppice/workqueue';
import { expect, test } from 'vitest';
import { parse } from 'yaml';

const cli = new URL('../../apps/cli/src/main.ts', import.meta.url).pathname;

test('the CLI lists running and terminal keys, and ranks the tenants', async () => {
  await using valkey = await startValkey();
  await using redis = connectRedis(valkey.url);
  await using queues = redisQueues(redis, { replica: 'pod-1' });
  const coppice = (...args: string[]) =>
    run(process.execPath, [
      '--conditions=coppice-source',
      cli,
      ...args,
      `--redis-url=${valkey.url}`,
    ]);
  const queue = queues.queue('jobs');
  const released = Promise.withResolvers<undefined>();
  using _release = { [Symbol.dispose]: () => released.resolve(undefined) };
  const admin = new QueueAdmin(redis);
  const rude = 'rude\u001b[2J';
  queue.work(
    async ({ tenant }) =>
      tenant === rude ? { terminal: new Error('bad\nspec') } : released.promise,
    { concurrency: 1 },
  );
  for (const key of [`${rude}/1`, `${rude}/2`]) queue.add(key);
  await expect.poll(() => admin.status('jobs')).toMatchObject({ terminal: 2 });
  queue.add('slow/1');
  await expect.poll(() => admin.status('jobs')).toMatchObject({ running: 1 });
  for (const key of ['busy/1', 'busy/2', 'busy/3']) queue.add(key);
  await queue.flush();

  const shown = await coppice('queues', 'show', 'jobs');
  expect(shown).toMatch(/^slow\/1 +slow +pod-1 +\d+[sm]$/m);
  expect(shown).toMatch(/^rude\\u001b\[2J\/1 .* bad\\u000aspec$/m);
  const top = await coppice('top');
  expect(top.split('\n')[1]).toMatch(/^busy +jobs +- +3 /);
  expect(shown + top).toMatch(/^[ -~\n]+$/);

  const byErrors = JSON.parse(
    await coppice('top', 'jobs', '--sort-by=errors', '--limit=1', '-o', 'json'),
  );
  expect(byErrors.items).toMatchObject([{ tenant: rude, queue: 'jobs', runs: 2, errors: 2 }]);
  const byTime = parse(await coppice('top', '--sort-by=run-time', '-o', 'yaml'));
  expect(byTime.items[0]).toMatchObject({ tenant: 'slow', running: 1 });
  await expect(coppice('top', 'nothing')).rejects.toThrow('there is no queue "nothing"');
});
