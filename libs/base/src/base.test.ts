import { afterEach, describe, expect, test, vi } from 'vitest';
import {
  backoffMs,
  ignoring,
  Listeners,
  retry,
  sleep,
  systemClock,
  Waiters,
  Wakeup,
} from './index.ts';

afterEach(() => vi.useRealTimers());

describe('the clock', () => {
  test('waits longer than one timer can', () => {
    vi.useFakeTimers();
    const callback = vi.fn();
    systemClock.after(2 ** 32, callback);
    vi.advanceTimersByTime(2 ** 32 - 1);
    expect(callback).not.toHaveBeenCalled();
    vi.advanceTimersByTime(1);
    expect(callback).toHaveBeenCalledOnce();
  });

  test('an aborted sleep ends at once and leaves no timer', async () => {
    vi.useFakeTimers();
    const abort = new AbortController();
    const sleeping = sleep(systemClock, 1000, abort.signal);
    abort.abort();
    await sleeping;
    expect(vi.getTimerCount()).toBe(0);
  });

  test.each([
    [1, 10],
    [4, 80],
    [5000, 1000],
  ])('the wait after %i failures is from half of %i ms to all of it', (failures, ceiling) => {
    const wait = backoffMs(failures, { baseMs: 10, maxMs: 1000 });
    expect(wait).toBeGreaterThanOrEqual(ceiling / 2);
    expect(wait).toBeLessThanOrEqual(ceiling);
  });
});

test('a listener that throws is logged, and the next is still called', () => {
  const log = { error: vi.fn() };
  const listeners = new Listeners(log);
  const [removed, last] = [vi.fn(), vi.fn()];
  listeners.add(() => JSON.parse('{'));
  listeners.add(removed)[Symbol.dispose]();
  listeners.add(last);
  listeners.emit();
  expect([log.error, removed, last].map((it) => it.mock.calls.length)).toEqual([1, 0, 1]);
});

describe('waiters', () => {
  test('see a condition that was true only for a moment', async () => {
    const waiters = new Waiters();
    let isTrue = false;
    const waiting = waiters.until(() => isTrue);
    isTrue = true;
    waiters.recheck();
    isTrue = false;
    expect(await waiting).toBe(true);
  });

  test('give false at the time-out, reject on the signal, and leave nothing behind', async () => {
    const waiters = new Waiters();
    expect(await waiters.until(() => false, { timeoutMs: 1 })).toBe(false);
    const abort = new AbortController();
    const waiting = waiters.until(() => false, abort);
    abort.abort(new Error('enough'));
    await expect(waiting).rejects.toThrow('enough');
    expect(waiters.size).toBe(0);
  });
});

test('wakes that come while a loop is busy end its next wait, and only that one', async () => {
  const wakeup = new Wakeup();
  wakeup.wake();
  wakeup.wake();
  expect(await wakeup.wait()).toBe(true);
  const abort = new AbortController();
  const waiting = wakeup.wait(abort);
  expect(wakeup.isWaiting).toBe(true);
  abort.abort();
  expect(await waiting).toBe(false);
});

describe('retry', () => {
  const options = { clock: systemClock, backoff: { baseMs: 1, maxMs: 1 } };
  const fail = (failures) => Promise.reject(new Error(`attempt ${failures + 1}`));

  test('gives the first success', async () => {
    expect(await retry(async (failures) => (failures < 2 ? fail(failures) : 'ok'), options)).toBe(
      'ok',
    );
  });

  test('gives the last error when told to stop, or out of time', async () => {
    const shouldRetry = (_, failures) => failures < 3;
    await expect(retry(fail, { ...options, shouldRetry })).rejects.toThrow('attempt 3');
    await expect(retry(fail, { ...options, timeoutMs: 0 })).rejects.toThrow('attempt 1');
  });

  test('ends with its signal, even in the middle of a wait', async () => {
    const abort = new AbortController();
    const backoff = { baseMs: 1e9, maxMs: 1e9 };
    const retrying = retry(fail, { ...options, backoff, signal: abort.signal });
    setImmediate(() => abort.abort(new Error('enough')));
    await expect(retrying).rejects.toThrow('enough');
  });
});

test('`ignoring` swallows only the errors that it is given', async () => {
  await expect(Promise.reject(new TypeError()).catch(ignoring(TypeError))).resolves.toBeUndefined();
  await expect(Promise.reject(new Error('other')).catch(ignoring(TypeError))).rejects.toThrow(
    'other',
  );
});
