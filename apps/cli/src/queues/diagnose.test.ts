import type { QueueStatus } from 'coppice/workqueue';
import { expect, test } from 'vitest';
import { diagnosed } from './diagnose.ts';

const healthy = {
  ...{ name: 'q', workers: 2, slots: 16, paused: false, backlogs: [] },
  ...{ depth: 0, running: 0, delayed: 0, failing: 0, timedOut: 0, terminal: 0, quarantined: 0 },
  ...{ oldestWaitingMs: 0, oldestRunningMs: 0, oldestFailingMs: 0, pausedWaitingMs: 0 },
  ...{ stalledMs: 0, refusedMs: 0, failingTenants: 0, silentWorkers: 0, recentWorkerDeaths: 0 },
};
const long = 400_000;
const backlog = { depth: 50, oldestWaitingMs: long };
const stalled = { ...backlog, stalledMs: long };
const runningKeys = ['a/1', 'a/2', 'a/3', 'a/4'].map((key) => ({
  key,
  tenant: 'a',
  replica: 'pod',
  forMs: 1,
}));

test.for<[string, Partial<QueueStatus>, RegExp]>([
  ['an idle queue', {}, /^ok/],
  ['refused adds', { refusal: 'OOM command not allowed', failing: 3 }, /^redis-full: .*maxmemory/],
  ['a Redis that only reads', { refusal: 'READONLY' }, /^redis-refuses: READONLY/],
  ['a pause', { ...backlog, paused: true, workers: 0 }, /^paused: .*resume shop:q/],
  ['no worker', { workers: 0 }, /^no-worker: no live worker; start/],
  [
    'no worker after a flush',
    { workers: 0, sinceDataLossMs: 9_000 },
    /^no-worker: .*lost its data 9s ago/,
  ],
  ['no worker for waiting keys', { ...stalled, workers: 0 }, /^stuck: no live worker/],
  [
    'a blocked event loop',
    { ...stalled, workers: 0, silentWorkers: 1, running: 4 },
    /^unresponsive: .*a\/1.*event loop/,
  ],
  [
    'a crash loop',
    { workers: 1, recentWorkerDeaths: 4, sinceWorkerDeathMs: 12_000 },
    /^crash-loop: 4 workers/,
  ],
  ['a crash loop that has ended', { recentWorkerDeaths: 4, sinceWorkerDeathMs: long }, /^ok/],
  [
    'replicas that were killed once',
    { workers: 3, recentWorkerDeaths: 3, sinceWorkerDeathMs: 12_000 },
    /^ok/,
  ],
  [
    'runs that hang beside a free slot',
    { ...stalled, running: 15, oldestRunningMs: long },
    /^hanging: .*a\/1, a\/2, a\/3 and 1 more/,
  ],
  [
    'runs that have just timed out',
    { ...stalled, running: 15, failing: 30, timedOut: 30 },
    /^hanging/,
  ],
  ['runs that all fail', { stalledMs: long, failing: 60 }, /^all-failing: .*60 keys/],
  ['workers that take nothing', { ...stalled, failing: 1 }, /^behind: the workers take nothing/],
  ['a long queue that drains', { ...backlog, running: 16 }, /^behind: every slot is busy/],
  ["one tenant's backlog", { ...backlog, running: 15 }, /^behind: .*kept for other tenants/],
  ["one tenant's broken objects", { failing: 60 }, /^failing/],
  ['terminal keys', { terminal: 1 }, /^terminal: .*show shop:q/],
])('%s', ([, status, expected]) => {
  const findings = {
    name: 'shop:q',
    isRedisFull: false,
    runningKeys: status.running ? runningKeys : [],
  };
  const { state, advice } = diagnosed({ ...healthy, ...status }, findings);
  expect(`${state}: ${advice}`).toMatch(expected);
});
