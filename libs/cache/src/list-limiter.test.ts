import { systemClock } from '#base';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { ListLimiter } from './list-limiter.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** A limiter of four, whose lists never end. */
function hanging() {
  const limiter = new ListLimiter(4, systemClock);
  const started = [];
  const list = (name, first) =>
    void limiter.run(name, first, () => new Promise(() => started.push(name)));
  return { started, list, limiter };
}

test('a new namespace passes first lists that hang, and those that have waited longer', async () => {
  const { started, list } = hanging();
  for (let n = 0; n < 100; n++) list(n, true);
  list('new', true);
  await vi.advanceTimersByTimeAsync(1_999);
  expect(started).toEqual([0, 1, 2, 3]);
  await vi.advanceTimersByTimeAsync(1);
  expect(started[4]).toBe('new');
  await vi.advanceTimersByTimeAsync(600_000);
  expect(started).toHaveLength(16);
});

test('relists keep to three quarters of the places, however slow they are', async () => {
  const { started, list } = hanging();
  for (let n = 0; n < 100; n++) list(n, false);
  await vi.advanceTimersByTimeAsync(600_000);
  expect(started).toEqual([0, 1, 2]);
});

test('a prioritized list passes every other, a newer first list included', async () => {
  const { started, list, limiter } = hanging();
  for (let n = 0; n < 100; n++) list(n, true);
  list('relist', false);
  limiter.prioritize(7);
  limiter.prioritize('relist');
  list('new', true);
  await vi.advanceTimersByTimeAsync(2_000);
  expect(started.slice(4, 7)).toEqual([7, 'relist', 'new']);
});
