import { connectRedis, redisAclRules } from 'coppice/redis';
import { createLogger } from 'coppice/telemetry';
import { startValkey } from 'coppice/testing';
import { expect, test } from 'vitest';
import { checkRedis } from './redis.ts';

test.each([
  ['', []],
  ['-scan', ['Rules']],
])('a platform user with %j after its rules has the faults %j', async (more, faults) => {
  const config = `user platform on >pw ${redisAclRules().platform} ${more}`;
  await using valkey = await startValkey({ config });
  const telemetry = { log: createLogger({ level: 'silent' }) };
  await using redis = connectRedis(valkey.url.replace('//', '//platform:pw@'), { telemetry });
  const findings = await checkRedis(redis);
  expect(findings.filter(({ ok }) => !ok).map(({ check }) => check)).toEqual(faults);
});
