// The package as its users get it: `npm run test:package`. The git URL installs what is committed.
import assert from 'node:assert/strict';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { run, startProcess, tempDir, until } from 'coppice/testing';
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

    const project = path.join(cwd, 'greeter');
    await t.test("four commands lead from nothing to a tenant's reconciled object", async () => {
      await run(bin('coppice'), ['init', 'greeter'], { cwd, env });
      const readme = readFileSync(path.join(project, 'README.md'), 'utf8');
      const [[, start], [, greet]] = readme.matchAll(/```sh\n(.*?)```/gs);
      assert.equal(start, 'npm install\nnpm run dev\n');
      await npm(project, 'install');
      await using dev = startProcess({ command: 'npm', args: ['run', 'dev'], cwd: project, env });
      await dev.until('the operator', () => dev.output().includes('greeter is ready'));
      const shell = (line) => run('sh', ['-c', line], { cwd: project, env: { HOME: cwd } });
      await shell(greet);

      const [kubectl] = greet.split(' apply ');
      const get = `${kubectl} get configmap greeting-first -ojson`;
      const { metadata, data } = JSON.parse(await dev.until('the ConfigMap', () => shell(get)));
      assert.deepEqual([metadata.namespace, data.message], ['dev-tenant', 'Hello, world!']);
      await assert.rejects(shell(`${kubectl} get namespaces`), /Forbidden/);
      await assert.rejects(shell(greet.replace('world', 'nobody')), /must be for somebody/);

      // A terminal's Ctrl-C goes to the whole process group.
      process.kill(-dev.pid, 'SIGINT');
      await dev.exited;
      await until('the sandbox to stop', () => !existsSync(`${project}/.sandbox/sandbox.pid`));
    });

    await t.test('that operator compiles, passes its test and renders its manifests', async () => {
      assert.ok(existsSync(path.join(project, '.gitignore')));
      assert.match(await npm(project, 'test'), /pass 1\n/);
      assert.match(await npm(project, 'run', 'manifests'), /- greeter-system/);
      const manifests = readFileSync(path.join(project, 'deploy/manifests.yaml'), 'utf8');
      assert.match(manifests, /kind: ValidatingWebhookConfiguration/);
    });
  });
}
