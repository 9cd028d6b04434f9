import { expect, test } from 'vitest';
import { parseHncFlags } from './hnc-flags.ts';

test("each of Go's spellings of a flag is read", () => {
  const args = ['/manager', '--enable-hrq', '--nopropagation-label=a=1', '-nopropagation-label'];
  const flags = parseHncFlags([...args, 'b=2', '--nopropagation-label', 'c=', '-qps=5']);
  expect(flags['nopropagation-label']).toEqual(['a=1', 'b=2', 'c=']);
  expect(flags['excluded-namespace']).toEqual([]);
});

test.each([
  [['sh', '-c', 'exec /manager --excluded-namespace=a'], /by a script/],
  [['--excluded-namespace=$(FROM_A_CONFIG_MAP)'], /from outside its Deployment/],
])('%j is not taken for no flag', (args, message) => {
  expect(() => parseHncFlags(args)).toThrow(message);
});
