import { cpSync, globSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { run, tempDir } from 'coppice/testing';
import { workingTree } from './checkout.ts';

const tsc = (...args) => run(path.join(workingTree, 'node_modules/.bin/tsc'), args);

/**
 * Compiles users' programs, unchanged, against the types that the working tree publishes, with the
 * compiler options that the scaffold of the checkout `release` gave them. The programs are that
 * release's examples, scaffold and example operator, and `otherDirs`. Rejects with tsc's errors.
 */
export async function compilePrograms(release, otherDirs) {
  await using temp = await tempDir();
  // Third-party packages are found one level above the project, and Coppice inside it.
  symlinkSync(path.join(workingTree, 'node_modules'), path.join(temp.path, 'node_modules'));
  const project = path.join(temp.path, 'project');
  const installed = path.join(project, 'node_modules/coppice');
  const build = ['--project', path.join(workingTree, 'tsconfig.build.json')];
  await tsc(...build, '--emitDeclarationOnly', '--noCheck', '--outDir', `${installed}/dist`);
  cpSync(path.join(workingTree, 'package.json'), path.join(installed, 'package.json'));

  const scaffold = path.join(release, 'apps/cli/scaffold');
  const copy = (from, name, options) => copySource(from, path.join(project, 'src', name), options);
  copy(path.join(release, 'docs/examples'), 'examples');
  copy(path.join(scaffold, 'src'), 'scaffold');
  copy(path.join(release, 'apps/example-operator/src'), 'example-operator', {
    // Tests in this repository are not type-checked.
    exclude: ['**/*.test.ts'],
  });
  for (const [index, dir] of otherDirs.entries()) copy(dir, `${index}-${path.basename(dir)}`);

  cpSync(path.join(scaffold, 'tsconfig.json.template'), path.join(project, 'tsconfig.json'));
  writeFileSync(path.join(project, 'package.json'), '{ "type": "module" }');
  await tsc('--project', project);
}

function copySource(from, to, { exclude = [] } = {}) {
  const files = globSync('**/*.ts{,.template}', {
    cwd: from,
    exclude: ['**/node_modules', ...exclude],
  });
  if (files.length === 0) throw new Error(`there is no TypeScript file to compile in ${from}`);
  for (const file of files) {
    const target = path.join(to, file.replace(/\.template$/, ''));
    mkdirSync(path.dirname(target), { recursive: true });
    writeFileSync(target, readFileSync(path.join(from, file)));
  }
}
