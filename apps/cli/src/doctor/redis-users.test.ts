import { expect, test } from 'vitest';
import { judgeRedisUsers } from './redis-users.ts';

test.each([
  [{}, true, ': 0'],
  [{ 'operator-url.a': 'redis://a:pw@one', 'operator-url.b': 'redis://b:pw@one' }, true, ': 2'],
  [{ 'operator-url.a': 'redis://two', 'operator-url.b': 'redis://three' }, true, ': 2'],
  [{ 'operator-url': 'redis://operator:pw@one' }, false, 'every operator shares'],
  [
    { 'operator-url.a': 'redis://x:pw@one', 'operator-url.b': 'redis://x:other@one/2' },
    false,
    'operator-url.a and operator-url.b',
  ],
  [{ 'operator-url.b': 'redis://platform:pw@one\n' }, false, 'platform-url and operator-url.b'],
])('the Redis Secret %j passes: %s', (urls, ok, detail) => {
  const all = Object.entries({ 'platform-url': 'redis://platform:pw@one', ...urls });
  const data = Object.fromEntries(all.map(([key, url]) => [key, btoa(url)]));
  const verdict = judgeRedisUsers(data, ['a', 'b', 'a']);
  expect(verdict).toMatchObject({ ok, detail: expect.stringContaining(detail) });
  expect(verdict.detail).not.toContain('pw');
});
