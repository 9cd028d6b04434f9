import { createLogger } from 'coppice/telemetry';
import { freePort } from 'coppice/testing';
import { expect, test } from 'vitest';
import { connectRedis, deriveOperatorUrl } from './index.ts';

const platform = 'redis://platform:secret@127.0.0.1:6379';

// Operators' pods keep their URL through an upgrade of the chart, so the result must never change.
test("a namespace's URL depends only on its name and the platform's URL", () => {
  expect(deriveOperatorUrl(platform, 'shop')).toBe(
    'redis://coppice-ns-shop:c80672400053427d74fc35e4328bcf88eea2f4965e6cdd08a538dbb0cce0f697@127.0.0.1:6379',
  );
  const passwords = [
    deriveOperatorUrl(platform, 'shop'),
    deriveOperatorUrl(platform, 'bank'),
    deriveOperatorUrl(platform.replace('secret', 'other'), 'shop'),
  ].map((url) => new URL(url).password);
  expect(new Set(passwords).size).toBe(3);
  expect(deriveOperatorUrl(`${platform}?installation=blue`, 'shop')).toMatch(
    /^redis:\/\/blue-ns-shop:\w{64}@127.0.0.1:6379\?installation=blue$/,
  );
});

test('no URL is derived without a password, or for a name that no namespace has', () => {
  expect(() => deriveOperatorUrl('redis://platform@valkey', 'shop')).toThrow('have a password');
  expect(() => deriveOperatorUrl(platform, 'a ~*')).toThrow('lower-case letters');
});

test("another namespace's user is refused before any command is sent", async () => {
  const url = deriveOperatorUrl(`redis://platform:secret@127.0.0.1:${await freePort()}`, 'shop');
  expect(() => connectRedis(url, { namespace: 'bank' })).toThrow(
    'belongs to the namespace "shop", but this process runs in "bank"; set POD_NAMESPACE',
  );
  const telemetry = { log: createLogger({ level: 'silent' }) };
  await using redis = connectRedis(url, { namespace: 'shop', telemetry });
  expect(redis.namespace).toBe('shop');
});
