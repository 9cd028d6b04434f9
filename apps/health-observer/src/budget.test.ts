import { expect, test } from 'vitest';
import { Budget } from './budget.ts';

test('a tenant that overspends waits until it has paid, and no other tenant does', () => {
  let now = 0;
  const budget = new Budget(10, { now: () => now });
  budget.spend('a', 30);
  expect([budget.take('a'), budget.take('b')]).toEqual([false, true]);
  now = 1_999;
  expect(budget.allows('a')).toBe(false);
  now = 2_001;
  expect(budget.allows('a')).toBe(true);
});

test('time spent idle earns no more than one second of use', () => {
  let now = 0;
  const budget = new Budget(10, { now: () => now });
  budget.take('a');
  now = 60_000;
  expect(Array.from({ length: 50 }, () => budget.take('a')).filter(Boolean)).toHaveLength(10);
});
