import { expect, test } from 'vitest';
import { stalledMs, type Progress } from './stall.ts';

const minute = 60_000;

/** `count` keys of a tenant that were queued, and began to fail, so many minutes ago. */
const keys = (tenant: string, count: number, minutes: number) =>
  Array(count).fill({ tenant, queuedMs: minutes * minute, startedMs: minutes * minute });

const quiet = {
  sinceSuccessMs: 60 * minute,
  oldestWaitingMs: 0,
  knownKeys: 100,
  servedTenants: ['a', 'b'],
};

test.for<[string, Partial<Progress>, number]>([
  ['an idle queue', {}, 0],
  ['a long queue that drains', { oldestWaitingMs: 90 * minute, sinceSuccessMs: 0 }, 0],
  ['a key that has just come to an idle queue', { oldestWaitingMs: minute }, 1],
  ['keys that wait with no success', { oldestWaitingMs: 90 * minute }, 60],
  ['a queue that was just resumed', { oldestWaitingMs: 90 * minute, sinceResumeMs: minute }, 1],
  [
    'a queue that has never had a success',
    { oldestWaitingMs: 7 * minute, sinceSuccessMs: undefined },
    7,
  ],
  ["one tenant's broken objects, however many", { unfinished: keys('a', 99, 30) }, 0],
  [
    "two tenants' old broken objects",
    { unfinished: [...keys('a', 3, 70), ...keys('b', 3, 70)] },
    0,
  ],
  [
    'an old broken object and a new one',
    { unfinished: [...keys('a', 1, 70), ...keys('b', 1, 9)] },
    0,
  ],
  [
    'broken objects that were the last to run after a restart',
    {
      unfinished: ['a', 'b'].map((tenant) => ({
        tenant,
        queuedMs: 61 * minute,
        startedMs: 59 * minute,
      })),
    },
    0,
  ],
  [
    'every change failing in two tenants',
    { unfinished: [...keys('a', 1, 30), ...keys('b', 1, 9)] },
    9,
  ],
  [
    'most keys failing since before a last success',
    { unfinished: [...keys('a', 40, 70), ...keys('b', 40, 70)] },
    60,
  ],
  [
    "most of the only tenant's keys failing",
    { unfinished: keys('a', 60, 8), servedTenants: ['a'] },
    8,
  ],
  [
    "a few of the only tenant's keys failing",
    { unfinished: keys('a', 9, 8), servedTenants: ['a'] },
    0,
  ],
  [
    'both keys of a new operator failing',
    { unfinished: keys('a', 2, 8), knownKeys: 2, servedTenants: [] },
    8,
  ],
  [
    "a new operator's first object being broken",
    { unfinished: keys('a', 1, 8), knownKeys: 1, servedTenants: [] },
    0,
  ],
])('%s', ([, given, minutes]) => {
  const { unfinished = [] } = given;
  const progress = { ...quiet, ...given, unfinished, unfinishedCount: unfinished.length };
  expect(stalledMs(progress)).toBe(minutes * minute);
});
