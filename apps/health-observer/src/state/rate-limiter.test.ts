import { expect, test } from 'vitest';
import { TenantRateLimiter } from './rate-limiter.ts';

test('a tenant that exceeds its rate waits until its bucket refills, and no other tenant does', () => {
  let now = 0;
  const limiter = new TenantRateLimiter(10, { now: () => now });
  limiter.consume('a', 30);
  expect([limiter.tryConsume('a'), limiter.tryConsume('b')]).toEqual([false, true]);
  now = 1_999;
  expect(limiter.allows('a')).toBe(false);
  now = 2_001;
  expect(limiter.allows('a')).toBe(true);
});

test('time spent idle earns no more than one second of use', () => {
  let now = 0;
  const limiter = new TenantRateLimiter(10, { now: () => now });
  limiter.tryConsume('a');
  now = 60_000;
  expect(Array.from({ length: 50 }, () => limiter.tryConsume('a')).filter(Boolean)).toHaveLength(
    10,
  );
});
