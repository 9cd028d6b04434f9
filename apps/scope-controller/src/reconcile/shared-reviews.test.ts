import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { SharedReviews } from './shared-reviews.ts';

/** `runs` are under way, and have made `grants` so far. */
async function setUp({ runs, grants = 0 }) {
  const timers: (() => void)[] = [];
  const reviews = new SharedReviews({
    now: () => 0,
    after: (_, call) => (timers.push(call), () => {}),
  });
  for (let index = 0; index < runs; index++) reviews.track();
  for (let index = 0; index < grants; index++) await reviews.confirm('a', '0', async () => {});
  const asked: string[] = [];
  const confirm = (version, answer = async () => {}, key = 'a') =>
    reviews.confirm(key, version, () => (asked.push(version), answer()));
  async function passTime() {
    for (const call of timers.splice(0)) call();
    await setImmediate();
  }
  return { asked, confirm, passTime };
}

test('a grant is reviewed at once beside runs that grant nothing, such as revocations', async () => {
  const { asked, confirm } = await setUp({ runs: 20 });
  await Promise.all([confirm('1'), confirm('2')]);
  expect(asked).toEqual(['1', '2']);
});

test("one namespace's grants to many scopes are no burst", async () => {
  const { asked, confirm } = await setUp({ runs: 2 });
  const versions = Array.from({ length: 12 }, (_, index) => `${index}`);
  await Promise.all(versions.map((it) => confirm(it, undefined, `scope-${it}`)));
  expect(asked).toEqual(versions);
});

test('in a burst, the newest grant with the same roles and account vouches for the others', async () => {
  const { asked, confirm, passTime } = await setUp({ runs: 20, grants: 9 });
  const all = Promise.all([
    confirm('9'),
    confirm('11'),
    confirm('10'),
    confirm('5', undefined, 'b'),
  ]);
  await passTime();
  await all;
  expect(asked).toEqual(['5', '11']);
});

test.for([
  ['fails', () => Promise.reject(new Error('no'))],
  ['hangs', () => new Promise(() => {})],
])('if the newest review %s, the others make their own', async ([, answer]) => {
  const { asked, confirm, passTime } = await setUp({ runs: 20, grants: 9 });
  const older = confirm('1');
  confirm('2', answer).catch(() => undefined);
  await passTime();
  await passTime();
  await older;
  expect(asked).toEqual(['2', '1']);
});
