import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  amountOf,
  formatQuantity,
  isSame,
  lowest,
  parseQuantity,
  roundUpToMilli,
  sum,
} from './quantity.ts';

const quantity = (value: unknown) => amountOf({ it: String(value) }, 'it');

test.for([
  ['0.5', '500m'],
  [0.1, '100m'],
  [1e21, '1e21'],
  [9007199254740993n, '9007199254740993'],
  ['1000m', '1'],
  ['1.5Gi', '1536Mi'],
  ['1024Ki', '1Mi'],
  ['0.5Ki', '512'],
  ['1000Ki', '1000Ki'],
  ['1E', '1E'],
  ['1E3', '1e3'],
  ['1000E', '1e21'],
  ['12e-1', '1200e-3'],
  ['1e0', '1'],
  ['0.0000000001', '1n'],
  ['16Ei', '9223372036854775807'],
  ['-0', '0'],
])('%s is written as %s', ([given, canonical]) => {
  expect(formatQuantity(quantity(given))).toBe(canonical);
});

test.for(['', '1K', '1ki', '1 Gi', '1e', '1e1.5', '0x10', '1Gi1', '1e9999', '٣', null, true, NaN])(
  '%s is no quantity',
  (value) => expect(parseQuantity(value)).toBeUndefined(),
);

test('sums are exact where floating point is not', () => {
  const total = (...terms: string[]) => formatQuantity(sum(terms.map(quantity)));
  expect(total('0.1', '0.2')).toBe('300m');
  expect(total('4Ei', '1')).toBe('4611686018427387905');
  expect(total('0', '512Mi', '0.5Gi')).toBe('1Gi');
});

test('amounts are compared by value, and a limit is rounded up to a thousandth', () => {
  expect(lowest([{ memory: '1Gi', cpu: '1' }, { memory: '1G' }])).toEqual({
    memory: '1G',
    cpu: '1',
  });
  expect(isSame({ memory: '1Ki' }, { memory: '1024' })).toBe(true);
  expect(isSame({ cpu: '0' }, { memory: '0' })).toBe(false);
  expect(formatQuantity(roundUpToMilli(quantity('1001u')))).toBe('2m');
});

test('what is written is read back unchanged', async () => {
  const nanos = fc
    .tuple(
      fc.bigInt(0n, 8191n),
      fc.constantFrom(10n, 1024n),
      fc.bigInt(0n, 5n),
      fc.constantFrom(1n, 10n ** 9n),
    )
    .map(([digits, base, power, unit]) => digits * base ** power * unit);
  const format = fc.constantFrom('decimal', 'binary', 'exponent');
  await fc.assert(
    fc.property(fc.record({ nanos, format }), (it) => {
      expect(parseQuantity(formatQuantity(it))?.nanos).toBe(it.nanos);
    }),
    { seed: 1, numRuns: 2000 },
  );
});
