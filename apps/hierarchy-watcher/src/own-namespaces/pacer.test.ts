import { systemClock } from '#base';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { ReviewPacer } from './pacer.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test('a caller with 10,000 namespaces gets two reviews a second, and delays nobody else', async () => {
  const pacer = new ReviewPacer(systemClock);
  const started = [];
  const ask = (caller) =>
    pacer.run(caller, async (charge) => {
      started.push(caller);
      charge(10_000);
    });
  const flood = Promise.allSettled(Array.from({ length: 100 }, () => ask('flood')));
  await ask('other');
  await vi.advanceTimersByTimeAsync(1000);
  expect(started).toEqual(['flood', 'other', 'flood']);

  await vi.runAllTimersAsync();
  const codes = (await flood).map(({ reason }) => reason?.code ?? 200);
  expect(codes).toEqual([...Array(16).fill(200), ...Array(84).fill(429)]);
  await ask('flood');
});

test('a review that fails does not hold up the next', async () => {
  const pacer = new ReviewPacer(systemClock);
  await expect(pacer.run('a', () => Promise.reject(new Error('no')))).rejects.toThrow('no');
  const next = pacer.run('a', async () => 'yes');
  await vi.runAllTimersAsync();
  expect(await next).toBe('yes');
});
