// The package as its users get it: `npm run test:package`. The git URL installs what is committed.
import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { run, startProcess, tempDir } from 'coppice/testing';
import { packageFile, version } from '../../apps/cli/src/installation.ts';

const env = { ...process.env, npm_config_prefer_offline: 'true', npm_config_audit: 'false' };
const npm = (cwd, ...args) => run('npm', args, { cwd, env });

const sources = {
  async "npm pack's tarball"(dir) {
    await npm(packageFile(), 'pack', `--pack-destination=${dir}`);
    return `./coppice-${version}.tgz`;
  },
  'a git URL': async () => `git+${pathToFileURL(packageFile())}`,
};

for (const [name, source] of Object.entries(sources)) {
  await test(`installed from ${name}`, async (t) => {
    await using temp = await tempDir();
    const cwd = temp.path;
    writeFileSync(path.join(cwd, 'package.json'), '{}');
    await npm(cwd, 'install', await source(cwd));
    const bin = (command) => path.join(cwd, 'node_modules/.bin', command);

    await t.test('it contains no source code or tests, and has both commands', async () => {
      assert.equal(existsSync(path.join(cwd, 'node_modules/coppice/libs')), false);
      assert.equal(await run(bin('kubectl-coppice'), ['--version'], { env }), `${version}\n`);
    });

    await t.test('coppice sandbox shows the main job', async () => {
      const args = ['sandbox', '--replicas=1'];
      await using sandbox = startProcess({ command: bin('coppice'), args, cwd, env });
      await sandbox.until('the sandbox', () => sandbox.output().includes('The sandbox is ready'));
      assert.match(sandbox.output(), /a Bundle there is Ready[^]*No process restarted/);
      const cli = (...words) =>
        run(bin('coppice'), [...words, '--kubeconfig=.sandbox/kubeconfig'], { cwd, env });
      assert.match(await cli('tree'), /└── acme-dev/);
      assert.match(await cli('queues'), /bundles.bundle/);
      assert.equal((await sandbox.stop('SIGINT', 60_000)).code, 0);
    });

    await t.test('coppice init gives an operator that compiles and passes its test', async () => {
      await run(bin('coppice'), ['init', 'greeter'], { cwd, env });
      const project = path.join(cwd, 'greeter');
      const deploy = path.join(project, 'deploy');
      const manifests = () =>
        readdirSync(deploy).map((f) => readFileSync(`${deploy}/${f}`, 'utf8'));
      const scaffolded = manifests();
      assert.ok(existsSync(path.join(project, '.gitignore')));
      await npm(project, 'install');
      assert.match(await npm(project, 'test'), /pass 1\n/);
      await npm(project, 'run', 'manifests');
      assert.deepEqual(manifests(), scaffolded);
    });
  });
}
