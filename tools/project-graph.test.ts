import { globSync, readFileSync, statSync } from 'node:fs';
import path from 'node:path';
import { run } from 'coppice/testing';
import { expect, test } from 'vitest';
import { affectedTargets, root } from './launcher/tasks.js';

const glob = (pattern) => globSync(pattern, { cwd: root });
const read = (file) => readFileSync(path.join(root, file), 'utf8');
const projects = glob('{libs/*,apps/*,test/*,tools,docs,deploy}/project.json').map((file) => ({
  dir: path.dirname(file),
  ...JSON.parse(read(file)),
}));
const projectOf = (file) => projects.find(({ dir }) => file.startsWith(`${dir}/`));

/** Gives the tasks, as PROJECT:TARGET, that `npm run affected` runs for a change to each file. */
async function tasksAffectedBy(files) {
  const nx = path.join(root, 'node_modules/.bin/nx');
  const args = ['affected', affectedTargets, `--files=${files.join()}`, '--explain=stdout'];
  const { affected } = JSON.parse(await run(nx, args, { cwd: root }));
  const tasksOf = (file) =>
    Object.keys(affected).filter((task) => affected[task].some((reason) => reason.file === file));
  return Object.fromEntries(files.map((file) => [file, tasksOf(file)]));
}

const changes = [
  {
    file: 'libs/cache/src/index.ts',
    runs: ['cache:test', 'controller:typecheck', 'cli:lint', 'test-e2e:test', 'coppice:build'],
    skips: ['kube:test', 'workqueue:test', 'redis:test'],
  },
  {
    file: 'libs/base/src/base.test.ts',
    runs: ['base:lint', 'base:test'],
    skips: ['base:typecheck', 'kube:test', 'coppice:build'],
  },
  {
    // Nothing imports an app: the sandbox starts it by its path.
    file: 'apps/scope-controller/src/main.ts',
    runs: ['cli:test', 'test-scope:test', 'test-queue:test', 'coppice:build', 'coppice:api-report'],
    skips: ['controller:test', 'hierarchy-watcher:lint'],
  },
  {
    file: 'deploy/chart/values.yaml',
    runs: ['deploy:lint', 'test-chart:test', 'test-hierarchy:test'],
    skips: ['cli:typecheck', 'cache:test', 'coppice:build'],
  },
  {
    file: 'apps/example-operator/deploy/crd.yaml',
    runs: ['example-operator:test', 'test-e2e:test'],
    skips: ['example-operator:typecheck'],
  },
  { file: 'README.md', runs: ['tools:lint', 'docs:test'], skips: ['cli:test', 'docs:typecheck'] },
  { file: 'libs/testing/src/programs/pins.js', runs: ['base:test'], skips: ['base:lint'] },
  { file: 'eslint.config.js', runs: ['base:lint', 'test-soak:lint'], skips: ['base:test'] },
  {
    file: 'package-lock.json',
    runs: ['base:lint', 'base:typecheck', 'base:test', 'coppice:build'],
    skips: [],
  },
];
const affected = await tasksAffectedBy(changes.map(({ file }) => file));

test.each(changes)('a change to $file affects the tasks that read it', ({ file, runs, skips }) => {
  expect(runs.filter((task) => !affected[file].includes(task))).toEqual([]);
  expect(skips.filter((task) => affected[file].includes(task))).toEqual([]);
});

test('every file is in a project with the targets that it needs', () => {
  const files = glob('{libs,apps,test,tools,docs,deploy}/**/*.*');
  const targetsFor = (file) => {
    if (file.endsWith('.test.ts')) return ['lint', 'test'];
    const isSource = /\.[jt]s$/.test(file) && !/^test\/|\.fixture\.ts$/.test(file);
    return isSource ? ['lint', 'typecheck'] : ['lint'];
  };
  const missing = files.flatMap((file) =>
    targetsFor(file)
      .filter((target) => !projectOf(file)?.targets[target])
      .map((target) => `${file} needs a project.json with the target ${target}`),
  );
  expect(missing).toEqual([]);
});

// Nx sees imports, but not a path in a string.
test('a test that names a file of another project is affected by that file', async () => {
  const quotedPath = /(?<!from )['`](?:[./]*\/)?((?:libs|apps|test|tools|docs|deploy)\/[\w./-]+)/g;
  const isFile = (file) => statSync(path.join(root, file), { throwIfNoEntry: false })?.isFile();
  const named = glob('{libs,apps,test}/**/*.{test,fixture}.ts').flatMap((reader) =>
    [...read(reader).matchAll(quotedPath)]
      .map(([, file]) => ({ file, project: projectOf(reader) }))
      .filter(({ file, project }) => project?.targets.test && isFile(file)),
  );
  const tasks = await tasksAffectedBy(named.map(({ file }) => file));
  const missing = named
    .filter(({ file, project }) => !tasks[file].includes(`${project.name}:test`))
    .map(({ file, project }) => `add ${file} to "readByTests" in ${project.dir}/project.json`);
  expect(missing).toEqual([]);
});
