import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { packageFile } from '../../apps/cli/src/installation.ts';
import { assertFetched } from './checkout.ts';
import { steps } from './steps.ts';

test("the upgrade test takes the changelog's steps, in their order", () => {
  const changelog = readFileSync(packageFile('CHANGELOG.md'), 'utf8');
  const [upgrading] = /^### Upgrading$.*?(?=^#)/ms.exec(changelog);
  const titles = [...upgrading.matchAll(/^\d+\. \*\*(.*?)\.\*\*/gm)].map(([, title]) => title);
  expect(Object.keys(steps)).toEqual(titles);
});

test('a clone that lacks a release is told how to fetch it', async () => {
  const commit = 'f'.repeat(40);
  await expect(assertFetched(commit)).rejects.toThrow(`git fetch --depth=1 origin ${commit}`);
});
