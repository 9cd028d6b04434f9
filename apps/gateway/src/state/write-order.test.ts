import { systemClock } from '#base';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { WriteOrder } from './write-order.ts';

let order: WriteOrder;
let delivered: string[];
const push = (namespace, version) => order.push({ type: 'put', namespace, version, object: {} });

beforeEach(() => {
  vi.useFakeTimers();
  delivered = [];
  order = new WriteOrder(systemClock, ({ namespace, version }) =>
    delivered.push(namespace + version),
  );
});
afterEach(() => vi.useRealTimers());

test("another namespace's later event waits for a write's own, and an earlier one does not", () => {
  const end = order.begin('a');
  push('b', '9');
  push('b', '11');
  expect(delivered).toEqual([]);
  end('10');
  expect(delivered).toEqual(['b9']);
  push('a', '10');
  expect(delivered).toEqual(['b9', 'a10', 'b11']);
});

test("a write's event may come before its answer", () => {
  const end = order.begin('a');
  push('b', '11');
  push('a', '10');
  expect(delivered).toEqual(['a10']);
  end('10');
  expect(delivered).toEqual(['a10', 'b11']);
});

test('an event waits neither for a write that failed nor for one that began after it', () => {
  const end = order.begin('a');
  push('b', '11');
  order.begin('c');
  end(undefined);
  expect(delivered).toEqual(['b11']);
});

test('a write that hangs delays an event by 100 ms', () => {
  order.begin('a');
  push('b', '11');
  vi.advanceTimersByTime(100);
  expect(delivered).toEqual(['b11']);
});
