import { mkdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { run, tempDir } from 'coppice/testing';
import { expect, test } from 'vitest';
import { dependenciesAreInstalled } from './dependencies.js';
import { benchmarks } from './tasks.js';

const locked = {
  '': { version: '0.1.0' },
  'node_modules/a': { version: '1.0.0' },
  'node_modules/a-darwin': { version: '1.0.0', optional: true },
};

test.each([
  ['nothing', undefined, false],
  ['all but the builds for other platforms', { 'node_modules/a': { version: '1.0.0' } }, true],
  ['another version', { 'node_modules/a': { version: '0.9.0' } }, false],
  ['only a part', { 'node_modules/a-darwin': { version: '1.0.0' } }, false],
])('with %s installed', async (_name, installed, enough) => {
  await using dir = await tempDir();
  const write = (file, packages) =>
    writeFileSync(path.join(dir.path, file), JSON.stringify({ packages }));
  mkdirSync(path.join(dir.path, 'node_modules'));
  write('package-lock.json', locked);
  if (installed) write('node_modules/.package-lock.json', installed);
  expect(dependenciesAreInstalled(dir.path)).toBe(enough);
});

test('benchmarks run in the order named, each with the flags that follow', async () => {
  await using dir = await tempDir();
  for (const file of ['cache.ts', 'queue.ts', 'report.ts'])
    writeFileSync(`${dir.path}/${file}`, '');
  expect(() => benchmarks(dir.path, [])).toThrow(
    /^name a benchmark; the choices are cache, queue$/,
  );
  const steps = benchmarks(dir.path, ['queue', 'cache', '--size', '10']);
  expect(steps.map((step) => [path.basename(step[2]), ...step.slice(3)])).toEqual([
    ['queue.ts', '--size', '10'],
    ['cache.ts', '--size', '10'],
  ]);
});

test('an unknown benchmark gets one line that gives the choices', async () => {
  const launch = run(process.execPath, [`${import.meta.dirname}/main.js`, 'bench', '../nope']);
  await expect(launch).rejects.toThrow(
    /: coppice: there is no benchmark "..\/nope"; the choices are[\w, -]*$/,
  );
});
