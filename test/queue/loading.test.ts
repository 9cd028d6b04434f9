import { run } from 'coppice/testing';
import { expect, test } from 'vitest';

const program = `
import { registerHooks } from 'node:module';
let loaded = false;
registerHooks({
  resolve(specifier, context, next) {
    loaded ||= specifier.startsWith('bullmq');
    return next(specifier, context);
  },
});
await import('coppice');
const { connectRedis } = await import('coppice/redis');
const { memoryQueues, redisQueues } = await import('coppice/workqueue');
const { startValkey } = await import('coppice/testing');
const telemetry = { log: (await import('coppice/telemetry')).createLogger({ level: 'silent' }) };
const runOne = (queue) =>
  new Promise((resolve) => {
    queue.add('key');
    queue.work(async () => resolve(), { concurrency: 1 });
  });

await using memory = memoryQueues({ lease: false, telemetry });
await runOne(memory.queue('q'));
console.log('memory', loaded);

await using valkey = await startValkey();
await using redis = connectRedis(valkey.url, { telemetry });
await using shared = redisQueues(redis, { telemetry });
const queue = shared.queue('q');
queue.add('key');
await queue.flush();
console.log('adds', loaded);
await runOne(queue);
console.log('worker', loaded);
`;

test('BullMQ is loaded only when a Redis worker starts', async () => {
  const args = ['--conditions=coppice-source', '--input-type=module', '--eval', program];
  const output = await run(process.execPath, args, { cwd: import.meta.dirname });
  expect(output).toBe('memory false\nadds false\nworker true\n');
});
