import { expect, test } from 'vitest';
import { channel } from './channel.ts';

/** A controller whose queue confirms adds only when `confirm` is called, as during an outage. */
function attach({ source }) {
  const names = [];
  let flushed = Promise.withResolvers();
  const running = source({
    signal: new AbortController().signal,
    enqueue: ({ name }) => names.push(name),
    flush: () => flushed.promise,
  });
  const confirm = () => {
    flushed.resolve();
    flushed = Promise.withResolvers();
  };
  return { names, confirm, stop: () => running[Symbol.dispose]() };
}

test('holds 1,024 events by default, and delivers them when its controller starts', () => {
  const events = channel();
  const taken = Array.from({ length: 1025 }, (_, n) => events.trySend({ name: `${n}` }));
  expect(taken.indexOf(false)).toBe(1024);
  expect(attach(events).names).toHaveLength(1024);
});

test('makes senders wait while the queue is away, and then loses none and keeps their order', async () => {
  const events = channel({ capacity: 2 });
  const { names, confirm } = attach(events);
  const sent = [];
  for (const name of 'abcdef') void events.send({ name }).then(() => sent.push(name));
  await expect.poll(() => sent).toEqual(['a', 'b']);
  expect(events.trySend({ name: 'x' })).toBe(false);
  await expect.poll(() => (confirm(), names), { interval: 1 }).toEqual([...'abcdef']);
  expect(sent).toEqual([...'abcdef']);
});

test('tells a waiting sender when it aborts, or the controller stops', async () => {
  const events = channel({ capacity: 1 });
  const { stop, names } = attach(events);
  await events.send({ name: 'a' });
  const abort = new AbortController();
  const [aborted, stopped] = [events.send({ name: 'b' }, abort), events.send({ name: 'c' })];
  abort.abort(new Error('enough'));
  stop();
  await expect(aborted).rejects.toThrow('enough');
  await expect(stopped).rejects.toThrow('controller has stopped');
  expect(() => events.trySend({ name: 'd' })).toThrow('controller has stopped');
  expect(names).toEqual(['a']);
});

test('refuses a second controller, which would get only some of the events', () => {
  const events = channel();
  attach(events);
  expect(() => attach(events)).toThrow('a channel feeds one controller');
});
