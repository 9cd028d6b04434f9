import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { Journal } from './journal.ts';

const event = (type, key, version) => ({ type, key, version: String(version), object: '{}' });
const newJournal = (options = {}) =>
  new Journal('100', { maxBytes: 1e6, isInherited: false, ...options });

/** All that a watch from `version` is sent, with the closing bookmark. */
function replay(journal, version) {
  const found = journal.resume(version);
  if (!found) return undefined;
  const events = [...found.missed];
  for (let entry = found.after.next; entry; entry = entry.next) events.push(entry);
  return [...events, event('BOOKMARK', '', journal.highest)];
}
const words = (events) =>
  events?.slice(0, -1).map(({ type, key, version }) => `${type} ${key}@${version}`);

test('from a version that came once, every later event is sent', () => {
  const journal = newJournal();
  for (const version of [101, 102, 103]) journal.append(event('MODIFIED', 'x', version));
  expect(words(replay(journal, '101'))).toEqual(['MODIFIED x@102', 'MODIFIED x@103']);
  expect(replay(journal, '99')).toBeUndefined();
});

test('from a version that came again in a bookmark, each object is sent as it last was', () => {
  const journal = newJournal();
  journal.append(event('ADDED', 'x', 5));
  journal.append(event('MODIFIED', 'x', 6));
  expect(words(replay(journal, '100'))).toEqual(['ADDED x@6']);
});

test("after a restart, an old object's version may be the earlier process's", () => {
  const journal = newJournal({ isInherited: true });
  journal.append(event('ADDED', 'x', 5));
  expect(replay(journal, '5')).toBeUndefined();
  expect(words(replay(journal, '100'))).toEqual(['ADDED x@5']);
});

test('a client that is cut off anywhere ends with the right objects, and none goes back', async () => {
  const key = fc.constantFrom('a', 'b', 'c', 'd');
  const step = fc.oneof(
    fc.record({ write: key }),
    fc.record({ toggle: key }),
    fc.record({ read: fc.nat(6), bookmarks: fc.boolean() }),
  );
  const steps = fc.array(step, { minLength: 20, maxLength: 80 });
  const property = fc.property(steps, fc.constantFrom(500, 2_000, 1e6), (steps, maxBytes) => {
    const journal = newJournal({ maxBytes });
    // Each key is a namespace whose stream lags by a different amount.
    const versions = { a: 10, b: 91, c: 102, d: 143 };
    const shown = new Map();
    const seen = new Map();
    let [store, last] = [new Map(), journal.highest];
    const put = (key, version) => {
      expect(Number(version)).toBeGreaterThanOrEqual(seen.get(key) ?? 0);
      seen.set(key, Number(version));
      store.set(key, Number(version));
    };
    function read(count, bookmarks) {
      const events = replay(journal, last);
      if (!events) [store, last] = [new Map(), journal.highest];
      if (!events) for (const [key, version] of shown) put(key, version);
      const sent = events?.filter(({ type }) => bookmarks || type !== 'BOOKMARK') ?? [];
      for (const { type, key, version } of sent.slice(0, count)) {
        if (type === 'DELETED') store.delete(key);
        else if (type !== 'BOOKMARK') put(key, version);
        last = version;
      }
    }
    for (const { write, toggle, read: count, bookmarks } of steps) {
      const key = write ?? toggle;
      if (write) versions[key] += 4;
      if (!key) read(count, bookmarks);
      else if (toggle && shown.delete(key)) journal.append(event('DELETED', key, versions[key]));
      else if (toggle || shown.has(key)) {
        shown.set(key, versions[key]);
        journal.append(event(toggle ? 'ADDED' : 'MODIFIED', key, versions[key]));
      }
      expect(journal.resume(journal.highest)).toBeDefined();
    }
    read(Infinity, true);
    expect(store).toEqual(shown);
  });
  await fc.assert(property, { seed: 15, numRuns: 500 });
});
