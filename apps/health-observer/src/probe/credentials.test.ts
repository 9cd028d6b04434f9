import { systemClock } from '#base';
import { expect, test } from 'vitest';
import { SecretCache } from './credentials.ts';

function setUp(find) {
  const world = { now: 0, reads: 0 };
  const store = new SecretCache({
    client: { find: async () => (world.reads++, find()) },
    telemetry: { clock: { ...systemClock, now: () => world.now } },
    tenantOf: (namespace) => namespace,
  });
  const get = (namespace = 'a') => store.get({ namespace, name: 'login' }, 20);
  return Object.assign(world, { get });
}

test('a Secret is read once a minute', async () => {
  const world = setUp(() => ({ data: { token: btoa('t') } }));
  for (world.now = 0; world.now < 120_000; world.now += 10_000) {
    expect(await world.get()).toEqual({ authorization: 'Bearer t' });
  }
  expect(world.reads).toBe(2);
});

test("one tenant's missing Secrets cause few reads, and delay no other tenant", async () => {
  const world = setUp(() => undefined);
  for (let i = 0; i < 20; i++) await expect(world.get()).rejects.toThrow('there is no Secret');
  expect(await world.get()).toBeUndefined();
  await expect(world.get('b')).rejects.toThrow('there is no Secret');
  world.now += 1_000;
  await expect(world.get()).rejects.toThrow('there is no Secret');
});

test("the API server's failure is not the target's", async () => {
  expect(await setUp(() => Promise.reject(new Error('503'))).get()).toBeUndefined();
});

test('a slow read is inconclusive, is not repeated, and serves the next probe', async () => {
  const slow = Promise.withResolvers();
  const world = setUp(() => slow.promise);
  expect([await world.get(), await world.get()]).toEqual([undefined, undefined]);
  slow.resolve({ data: { token: btoa('t') } });
  expect(await world.get()).toEqual({ authorization: 'Bearer t' });
  expect(world.reads).toBe(1);
});

test.each([
  [{ other: 'x' }, 'it has none of ca.crt'],
  [{ token: btoa('x'.repeat(65_537)) }, 'token is over 64 KiB'],
  [{ 'ca.crt': btoa('x') }, 'ca.crt is not PEM'],
  [{ 'tls.crt': btoa('x'), 'tls.key': btoa('x') }, 'the Secret "login" cannot be used'],
])('an unusable Secret is refused (%#)', async (data, why) => {
  await expect(setUp(() => ({ data })).get()).rejects.toThrow(why);
});
