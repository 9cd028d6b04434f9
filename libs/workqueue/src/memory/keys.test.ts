import { systemClock } from '#base';
import { expect, test } from 'vitest';
import { toAddRequest } from '../input.ts';
import { Keys } from './keys.ts';

test('a key that keeps running forgets the streams that have been quiet for five minutes', () => {
  let minute = 0;
  const keys = new Keys({ ...systemClock, now: () => minute * 60_000 }, () => {});
  let seen: string[] = [];
  for (; minute < 20; minute += 2) {
    keys.add(toAddRequest('key', 0, { versions: { [`stream-${minute}`]: '1' } }));
    seen = Object.keys(keys.take(1)!.versions);
    keys.finish('key', { result: 'succeeded', record: '' });
  }
  expect(seen.sort()).toEqual(['stream-14', 'stream-16', 'stream-18']);
});

test('a key counts as failing from its first failure in a row until it succeeds', () => {
  let now = 0;
  const keys = new Keys({ ...systemClock, now: () => now }, () => {});
  const ages = ['no', 'no', undefined, 'no'].map((error) => {
    keys.add(toAddRequest('key', 0, {}));
    keys.take(1);
    keys.finish('key', {
      result: error ? 'failed' : 'succeeded',
      error,
      requeueAfterMs: 3_600_000,
      record: '',
    });
    now += 1000;
    return keys.status().oldestFailingMs;
  });
  keys.close();
  expect(ages).toEqual([1000, 2000, 0, 1000]);
});
