import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { packageFile } from '../../apps/cli/src/installation.ts';
import { notRun } from './not-run.fixture.ts';

const dir = packageFile('docs/guides');
const guides = readdirSync(dir).map((file) => readFileSync(`${dir}/${file}`, 'utf8'));

test.each(notRun)('some guide still has $pattern, which is not run', ({ pattern }) => {
  expect(guides.join('\n').match(pattern)).not.toBeNull();
});

test('no guide has commands in a block that the tests would overlook', () => {
  const blocks = [...guides.join('\n').matchAll(/^( *```.*)\n[^]*?```/gm)];
  const openings = new Set(blocks.map(([, opening]) => opening));
  expect(openings).toEqual(new Set(['```sh', '```console', '```ts']));
});
