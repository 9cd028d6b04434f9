import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { asText, serialize, table } from './output.ts';

const awkward = ['\u001b', '\n', '\r', '\u0085', '\u009b', '\u2028', '\u202e', '\u{e0041}'];
const text = fc.string({ unit: fc.constantFrom(...awkward, ...'a é"\'\\:#-') });

test('text keeps its letters, and loses its power over a terminal', () => {
  expect(asText('żółw 🐢\u001b[2J\r\n\u202e')).toBe('żółw 🐢\\u001b[2J\\u000d\\u000a\\u202e');
  expect(table(['KEY', 'N'], [['a\tb', 1]])).toBe('KEY        N\na\\u0009b   1');
});

test.each([
  ['json', JSON.parse],
  ['yaml', parse],
] as const)('%s holds nothing unprintable, and parses back exactly', async (format, read) => {
  await fc.assert(
    fc.property(text, text, (key, value) => {
      const printed = serialize({ [key]: [value] }, format);
      expect(printed).toMatch(/^[ -~é\n]*$/);
      expect(read(printed)).toEqual({ [key]: [value] });
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("YAML quotes what Kubernetes' older parser would take for a boolean", () => {
  expect(serialize({ enum: ['on', 'no'] }, 'yaml')).toBe('enum:\n  - "on"\n  - "no"');
});

test('an int64 is printed exactly, as a number', () => {
  expect(serialize({ id: 1234567890123456789n }, 'yaml')).toBe('id: 1234567890123456789');
  expect(serialize({ id: 1234567890123456789n }, 'json')).toBe('{\n  "id": 1234567890123456789\n}');
});
