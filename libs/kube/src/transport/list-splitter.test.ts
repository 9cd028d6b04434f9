import { stringifyJson } from '#base';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { ListSplitter } from './list-splitter.ts';

function split(text, { chunkBytes, lastBytes }) {
  const splitter = new ListSplitter();
  let bytes = Buffer.from(text);
  const pieces = [];
  for (; bytes.length > lastBytes; bytes = bytes.subarray(chunkBytes))
    pieces.push({ items: splitter.push(bytes.subarray(0, chunkBytes)) });
  return [...pieces, splitter.end(bytes)];
}

test('the pieces add up to the list, wherever its text is cut and whatever its items say', async () => {
  const string = fc
    .array(fc.constantFrom('"', '\\', ',', '[', ']', '{', '}', '"items":[', '€', '😀'))
    .map((parts) => parts.join(''));
  const item = fc.record(
    { a: string, items: fc.array(string), id: fc.constant(2n ** 62n + 1n) },
    { noNullPrototype: true },
  );
  const sizes = fc.record({
    chunkBytes: fc.integer({ min: 1, max: 200 }),
    lastBytes: fc.nat(100),
  });
  await fc.assert(
    fc.property(fc.array(item), string, sizes, fc.nat(3), (items, token, size, form) => {
      const metadata = { continue: token, items: [1, 2] };
      // Built-in kinds have their metadata first, and custom kinds last.
      const list = form % 2 ? { metadata, items } : { others: [1, 2], items, metadata, z: [3, 4] };
      const pieces = split(stringifyJson(list, form & 2), size);
      expect({ ...pieces.at(-1), items: pieces.flatMap((piece) => piece.items) }).toEqual(list);
    }),
    { seed: 1, numRuns: 500 },
  );
});

test.for(['items', 'rows'])('%s are given before the list has ended', (field) => {
  const splitter = new ListSplitter();
  expect(splitter.push(Buffer.from(`{"${field}":[{"a":1},{"a":2},{"a"`))).toEqual([
    { a: 1 },
    { a: 2 },
  ]);
  expect(() => splitter.end(Buffer.from(':3}'))).toThrow(SyntaxError);
});

test('an item that never ends is refused', () => {
  const splitter = new ListSplitter();
  splitter.push(Buffer.from('{"items":["'));
  expect(() => splitter.push(Buffer.alloc(65 * 2 ** 20, 'a'))).toThrow('an item is over 64 MiB');
});
