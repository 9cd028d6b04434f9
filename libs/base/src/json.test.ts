import * as fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { parseJson, stringifyJson } from './json.ts';

test.each([
  ['9007199254740991', 9007199254740991],
  ['9007199254740992', 9007199254740992n],
  ['-9007199254740993', -9007199254740993n],
  ['9223372036854775807', 2n ** 63n - 1n],
  ['-9223372036854775808', -(2n ** 63n)],
  ['100000000000000000000', 1e20],
  ['0.1234567890123456', 0.1234567890123456],
  ['"a:1234567890123456789,"', 'a:1234567890123456789,'],
])('%s is read and written back exactly, wherever it is in the text', (text, value) => {
  for (let offset = 0; offset < 20; offset++)
    expect(parseJson(' '.repeat(offset) + text)).toBe(value);
  expect(stringifyJson(value)).toBe(text);
});

test('any value with int64s in it comes back equal', async () => {
  const large = fc.bigInt(2n ** 53n, 2n ** 63n - 1n).chain((n) => fc.constantFrom(n, -n));
  const string = fc
    .array(fc.constantFrom('"', '\\', ':', ',', '-', 'é', '\n', '1234567890123456789'))
    .map((parts) => parts.join(''));
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 4 },
      fc.oneof(large, string, fc.maxSafeInteger(), fc.constantFrom(null, 0.1 + 0.2, 1e300)),
      fc.array(tie('value')),
      fc.dictionary(string, tie('value'), { noNullPrototype: true }),
    ),
  }));
  await fc.assert(
    fc.property(value, fc.constantFrom(0, 2), (it, indent) => {
      expect(parseJson(stringifyJson(it, indent))).toEqual(it);
    }),
    { seed: 1, numRuns: 300 },
  );
});

test('an integer is exact at the greatest depth that the API server stores', () => {
  let value = parseJson(`${'['.repeat(10_000)}1234567890123456789${']'.repeat(10_000)}`);
  while (Array.isArray(value)) [value] = value;
  expect(value).toBe(1234567890123456789n);
});

test('a field named __proto__ is a field like any other', () => {
  const text = '{"__proto__":1234567890123456789}';
  expect(stringifyJson(parseJson(text))).toBe(text);
});

test("a program's own toJSON for bigints does not turn integers into strings", () => {
  BigInt.prototype.toJSON = function () {
    return String(this);
  };
  onTestFinished(() => void delete BigInt.prototype.toJSON);
  expect(stringifyJson({ id: 1234567890123456789n })).toBe('{"id":1234567890123456789}');
});

test('invalid JSON and circular values throw', () => {
  expect(() => parseJson('{1234567890123456789:1}')).toThrow(SyntaxError);
  const circular = { id: 1n };
  circular.self = circular;
  expect(() => stringifyJson(circular)).toThrow(/circular/);
});
