import { systemClock } from '#base';
import { expect, test } from 'vitest';
import { toAddRequest } from '../input.ts';
import { Outbox } from './outbox.ts';

function open(onSend = () => {}) {
  const batches: string[][] = [];
  const outbox = new Outbox(async (items) => {
    batches.push(items.map(({ key }) => key));
    await new Promise(setImmediate);
    onSend();
  }, systemClock);
  return { outbox, batches };
}

test('a real change overtakes an initial list, which keeps a share of each batch', async () => {
  const { outbox, batches } = open();
  for (let n = 0; n < 1_000; n++) outbox.add(toAddRequest(`low/${n}`, 0, { priority: 'low' }));
  for (let n = 0; n < 200; n++) outbox.add(toAddRequest(`real/${n}`, 0));
  await outbox.flush();
  const real = batches.map((keys) => keys.filter((key) => key.startsWith('real')).length);
  expect(real).toEqual([87, 87, 26, ...Array(9).fill(0)]);
  expect(new Set(batches.flat()).size).toBe(1_200);
});

test("one tenant's flood does not delay another's add", async () => {
  const { outbox, batches } = open();
  for (let n = 0; n < 1_000; n++) outbox.add(toAddRequest(`flood/${n}`, 0));
  outbox.add(toAddRequest('quiet/key', 0));
  await outbox.flush();
  expect(batches[0]).toContain('quiet/key');
  expect(batches.flat().filter((key) => key !== 'quiet/key')).toEqual(
    Array.from({ length: 1_000 }, (_, n) => `flood/${n}`),
  );
});

test('a flush does not wait for the adds that come after it', async () => {
  const { outbox, batches } = open(() => outbox.add(toAddRequest('later', 0)));
  outbox.add(toAddRequest('first', 0));
  await outbox.flush();
  await outbox.close(new Error('closed'));
  expect(batches[0]).toEqual(['first']);
});
