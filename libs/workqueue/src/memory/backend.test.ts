import type { Term } from 'coppice/kube';
import { expect, test, vi } from 'vitest';
import { memoryQueues } from '../index.ts';
import { Runs } from '../rig.fixture.ts';

test('a shared election is joined at the first worker, and left when the back end closes', async () => {
  const leave = vi.fn();
  const lease = vi.fn<(work: (term: Term) => Promise<void>) => Disposable>(() => ({
    [Symbol.dispose]: leave,
  }));
  const [backend, runs] = [memoryQueues({ lease }), new Runs()];
  const queue = backend.queue('q');
  queue.add('key');
  expect(lease).not.toHaveBeenCalled();

  queue.work(runs.handler, { concurrency: 1 });
  backend.queue('other').work(runs.handler, { concurrency: 1 });
  expect(lease).toHaveBeenCalledOnce();
  const term = { signal: new AbortController().signal, epoch: 1, assertHeld() {} };
  const serving = lease.mock.calls[0][0](term);
  expect(await runs.pass(1)).toEqual(['key']);
  await backend[Symbol.asyncDispose]();
  await serving;
  expect(leave).toHaveBeenCalledOnce();
});
