import { expect, test } from 'vitest';
import { observed, Runs } from '../rig.fixture.ts';
import { Runner } from '../runner.ts';
import { MemoryQueue } from './queue.ts';

test('a standby with too many keys drops them, and asks for the live ones in its term', async () => {
  await using standby = new MemoryQueue(new Runner({ name: 'q' }, undefined, observed().telemetry));
  const [queue, runs] = [standby.open(), new Runs()];
  queue.onReset((options) => queue.add('t/live', options));
  queue.work(runs.handler, { concurrency: 1 });
  for (let n = 0; n < 25_000; n++) queue.add(`t/gone-${n}`);
  expect(standby.status().depth).toBe(0);
  standby.serve({ signal: new AbortController().signal, assertHeld() {} });
  expect(await runs.pass(1)).toEqual(['t/live']);
});

test('a standby keeps every key if nobody could name them again', async () => {
  await using standby = new MemoryQueue(new Runner({ name: 'q' }, undefined, observed().telemetry));
  const queue = standby.open();
  for (let n = 0; n < 12_000; n++) queue.add(`t/${n}`);
  expect(standby.status().depth).toBe(12_000);
});
