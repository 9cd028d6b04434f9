// One story, in order: a cluster is taken over from HNC, and operators are then looked into and added.
import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { Deployment, RoleBinding } from 'coppice/kube';
import { until } from 'coppice/testing';
import { expect, test } from 'vitest';
import { packageFile } from '../../apps/cli/src/installation.ts';
import { createProject, scaffoldFiles } from '../dev/project.fixture.ts';
import { appears, find, grow, sandbox, useSandbox } from '../hierarchy/cluster.fixture.ts';
import { openTerminal, readGuide, sandboxDir, workDir } from './guide.fixture.ts';
import { shapeAsTidyHnc } from './hnc.fixture.ts';

const migrate = readGuide('migrate-from-hnc');
const why = readGuide('find-out-why');
const scope = readGuide('scope-an-operator');
const write = readGuide('write-an-operator');
const sh = openTerminal();

useSandbox({
  apps: ['hierarchy-watcher', 'scope-controller', 'example-operator'],
  values: { hierarchy: { roots: ['org', 'tenants'] } },
  audit: false,
  // The sandbox then upgrades that release to one whose apps are processes.
  async beforeInstall(plane) {
    sandboxDir.writeKubeconfig(plane.kubeconfig);
    await shapeAsTidyHnc(plane);
    await migrate.follow(sh, 'Check what would change', 'Take over');
  },
});

test("HNC's tree is taken over, grows, and could be given back", async () => {
  await until('a sound installation', () => migrate.follow(sh, 'Check the result'));
  await grow('app', 'team-new');
  await appears(RoleBinding, 'team-new/old');
  expect(await migrate.follow(sh, 'The way back')).toMatch(/^ok /);
  expect(readFileSync(`${workDir}/hnc-objects.yaml`, 'utf8')).toContain('SubnamespaceAnchor');
});

test('an object is traced to its last run and its queue', async () => {
  await grow('tenants', 'acme');
  const [, addBundle = ''] = readGuide('install').blocks('Add an operator');
  await sh(addBundle);
  expect(await why.follow(sh, 'Ask about the object')).toMatch(/bundles.bundle in bundles-system/);
  expect(await why.follow(sh, 'Look at the queue')).toMatch(/bundles.bundle[^]*acme/);
  expect(await why.follow(sh, 'Stop an operator for a while')).toMatch(/paused[^]*resumed/i);
});

test("an existing operator's account sees its scope, and its pods get the gateway", async () => {
  await scope.follow(sh, 'Split its rights', 'Give it a scope');
  const seen = await scope.follow(sh, 'Try it');
  expect(seen).toMatch(/^acme +hello /m);
  expect(seen).not.toMatch(/^(org|default|routers) /m);

  await scope.follow(sh, 'Add the gateway');
  const pod = (await find(Deployment, 'routers/traefik'))?.spec?.template.spec;
  expect(pod?.initContainers?.[0]?.env).toContainEqual({ name: 'GATEWAY_SCOPE', value: 'traefik' });
});

test("a new operator reconciles a tenant's object, and its manifests apply", async () => {
  const { url, ca, token } = sandbox.plane;
  const prometheusTargets = `${workDir}/targets`;
  mkdirSync(prometheusTargets);
  sandboxDir.writeInfo({
    ...{ root: 'tenants', binDir: sandboxDir.bin, chart: packageFile('deploy/chart') },
    ...{ apiServer: { url, ca, token }, prometheusUrl: '', prometheusTargets },
  });
  const template = packageFile('apps/cli/scaffold/package.json.template');
  const manifest = readFileSync(template, 'utf8').replace('__NAME__', 'hello');
  createProject(`${workDir}/hello`, { ...scaffoldFiles('hello'), 'package.json': manifest });
  symlinkSync('../.sandbox', `${workDir}/hello/.sandbox`);
  await write.follow(sh, 'Start a project');

  const [start = '', greet = ''] = write.blocks('Run it');
  const ready = (dev: ReturnType<typeof sh.start>) =>
    dev.until('the operator', () => dev.output().includes('hello is ready'));
  const greetNobody = () => sh(greet.replace('world', 'nobody')).catch(String);
  {
    await using dev = sh.start(start);
    await ready(dev);
    expect(await sh(greet)).toContain('Hello, world!');

    expect(await write.follow(sh, 'Deploy it')).toMatch(/operatorNamespaces:\s+- hello-system/);
    const pod = (await find(Deployment, 'hello-system/hello'))?.spec?.template.spec;
    expect(pod?.containers[0]?.image).toBe('registry.example.com/hello:0.1.0');
    expect(await greetNobody()).toMatch(/must be for somebody/);
  }

  // The next run has another port, and installs over what kubectl applied.
  await using dev = sh.start(start);
  await ready(dev);
  await expect.poll(greetNobody).toMatch(/must be for somebody/);
});

test('no command of these guides was left out', () => {
  expect([migrate, why, scope, write].flatMap((guide) => guide.leftOut())).toEqual([]);
});
