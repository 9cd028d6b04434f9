import { expect, test } from 'vitest';
import { TenantLists } from './tenant-lists.ts';

test("a tenant's lists beyond the limit are skipped until the others end, and nobody else's are", async () => {
  const lists = new TenantLists();
  const answer = Promise.withResolvers();
  const quick = (tenant) => lists.run(tenant, () => Promise.resolve('listed'));
  const slow = Array.from({ length: 64 }, () => lists.run('greedy', () => answer.promise));
  expect([await quick('greedy'), await quick('modest')]).toEqual([undefined, 'listed']);
  answer.reject(new Error('timed out'));
  await Promise.allSettled(slow);
  expect(await quick('greedy')).toBe('listed');
});
