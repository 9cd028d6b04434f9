import { readdirSync } from 'node:fs';
import { tempDir } from 'coppice/testing';
import { expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { createProject, poolFiles, scaffoldFiles } from './project.fixture.ts';

test('it writes the manifests, prints the values, and leaves them whole after a failure', async () => {
  await using dir = await tempDir();
  const project = createProject(dir.path, scaffoldFiles('hello'));
  project.edit('src/greeting.ts', /$/, "console.log('noise'); setInterval(() => {}, 1000);");
  const flags = ['--image=r.example.com/hello:2', '--subtree=a', '--subtree=b', '--env=A=b=c'];
  expect(parse(await project.coppice(['manifests', ...flags]))).toEqual({
    scope: {
      operatorNamespaces: ['hello-system'],
      clusterRoles: ['hello'],
      resources: [{ group: 'hello.example.com', resource: 'greetings' }],
    },
  });
  const written = project.read('deploy/manifests.yaml');
  const objects = parseAllDocuments(written).map((document) => document.toJS());
  const specOf = (wanted) => objects.find(({ kind }) => kind === wanted).spec;
  expect(specOf('OperatorScope').subtrees).toEqual(['a', 'b']);
  expect(specOf('Deployment').template.spec.containers).toMatchObject([
    { image: 'r.example.com/hello:2', env: expect.arrayContaining([{ name: 'A', value: 'b=c' }]) },
  ]);

  project.edit('src/greeting.ts', 'plural:', 'plural');
  await expect(project.coppice(['manifests'])).rejects.toThrow(/cannot load[^]*greeting\.ts:8/);
  expect(project.read('deploy/manifests.yaml')).toBe(written);
  expect(readdirSync(`${dir.path}/deploy`)).toEqual(['manifests.yaml']);
});

test('it overwrites no file that it did not write', async () => {
  await using dir = await tempDir();
  const project = createProject(dir.path, poolFiles);
  await expect(project.coppice(['manifests', '--out=certificates.yaml'])).rejects.toThrow(
    'was not written by this command',
  );
  expect(project.read('certificates.yaml')).toBe(poolFiles['certificates.yaml']);
});

test("a module that starts the operator is not given the user's cluster", async () => {
  await using dir = await tempDir();
  const project = createProject(dir.path, poolFiles);
  const env = { KUBECONFIG: `${dir.path}/mine` };
  const complaint = await project.coppice(['manifests', 'src/main.ts'], env).catch(String);
  expect(complaint).toMatch(/cannot load src\/main.ts: .*kubeconfig/);
  expect(complaint).not.toContain(env.KUBECONFIG);
});
