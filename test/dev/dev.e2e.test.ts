// One story, in order: `coppice dev` starts the sandbox in which every case runs.
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { freePort, run, tempDir, until } from 'coppice/testing';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { commandOf, createProject, poolFiles } from './project.fixture.ts';
import { processTree, scaffoldFiles } from './project.fixture.ts';

const stack = new AsyncDisposableStack();
const ready = /\[dev\] pools is ready/;
const crd = 'crd/pools.pools.example.com';
let dir, project, dev, info, elsewhere, foreignKubeconfig;
let strayConnections = 0;

const kubectlAs = (kubeconfig) => (line, object?) =>
  run(`${info.binDir}/kubectl`, line.split(' '), {
    cwd: `${dir}/pools`,
    env: { KUBECONFIG: `${dir}/${kubeconfig}`, HOME: dir },
    input: typeof object === 'object' ? JSON.stringify(object) : object,
  });
const admin = kubectlAs('admin');
const tenant = kubectlAs('pools/.sandbox/tenant-kubeconfig');
const get = async (what) => JSON.parse(await admin(`get ${what} -ojson`));
const pool = (version, name, spec) => ({
  apiVersion: `pools.example.com/${version}`,
  kind: 'Pool',
  metadata: { name },
  spec,
});

beforeAll(async () => {
  dir = stack.use(await tempDir()).path;
  // Stands for the user's real cluster and Redis.
  const port = await freePort();
  const decoy = createServer((socket) => (strayConnections++, socket.destroy()));
  await once(stack.use(decoy).listen(port, '127.0.0.1'), 'listening');
  const server = `https://127.0.0.1:${port}`;
  foreignKubeconfig = JSON.stringify({
    'current-context': 'coppice',
    clusters: [{ name: 'coppice', cluster: { server } }],
    contexts: [{ name: 'coppice', context: { cluster: 'coppice' } }],
  });
  elsewhere = {
    KUBECONFIG: `${dir}/pools/production`,
    HELM_KUBEAPISERVER: server,
    KUBERNETES_SERVICE_HOST: '127.0.0.1',
    KUBERNETES_SERVICE_PORT: String(port),
    REDIS_URL: `redis://127.0.0.1:${port}`,
  };
  project = createProject(`${dir}/pools`, { ...poolFiles, production: foreignKubeconfig });
  dev = stack.use(project.dev(['--apply=certificates.yaml'], elsewhere));
  await dev.until('the sandbox', () => dev.output().includes('Installing pools'));
  await dev.until('the operator', () => ready.test(dev.output()));
  info = JSON.parse(project.read('.sandbox/sandbox.json'));
  project.write('../admin', project.read('.sandbox/kubeconfig'));
});
afterAll(() => stack.disposeAsync());

test("a tenant's object is converted, validated, and reconciled under the operator's account", async () => {
  await admin('create -f -', { ...pool('v1', 'standard', { max: 3 }), kind: 'PoolClass' });
  await tenant('apply --server-side -f -', pool('v1alpha1', 'a', { size: 3 }));
  await expect
    .poll(() => get('pool/a -n dev-tenant'))
    .toMatchObject({
      spec: { replicas: 3 },
      status: { by: 'system:serviceaccount:pools-system:pools' },
    });
  await get('certificate/a -n dev-tenant');
  await expect(tenant('create -f -', pool('v1alpha1', 'b', { size: 4 }))).rejects.toThrow(
    'too many replicas',
  );
  expect(dev.output()).toContain('"queue":"redis"');
});

test('a tenant gains no right on the status or on the cluster-scoped kind', async () => {
  const rights = await tenant('auth can-i --list');
  expect(rights.match(/^\S+pools\.example\.com\S*/gm)).toEqual(['pools.pools.example.com']);
});

test("a webhook on another's kind is called in the operator's subtrees alone", async () => {
  await tenant('create configmap inside');
  await admin('create configmap outside -n default');
  expect((await get('configmap/inside -n dev-tenant')).data).toEqual({ seen: 'yes' });
  expect((await get('configmap/outside -n default')).data).toBeUndefined();
});

test('its metrics are scraped', async () => {
  const query = 'controller_runtime_reconcile_total{job="pools"}';
  const url = `${info.prometheusUrl}/api/v1/query?${new URLSearchParams({ query })}`;
  await until('a sample', async () => (await (await fetch(url)).json()).data.result.length > 0);
});

test('its pod meets the Pod Security level of its namespace', async () => {
  const { template } = (await get('deployment/pools -n pools-system')).spec;
  const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'a' }, spec: template.spec };
  const create = 'create -n pools-system --dry-run=server -f -';
  await admin(create, pod);
  pod.spec.hostNetwork = true;
  await expect(admin(create, pod)).rejects.toThrow('restricted');
});

test("an operator that has died blocks its own kind, and not another's", async () => {
  await dev.after(
    () => project.edit('src/main.ts', 'await new', 'await new new,'),
    /main\.ts:\d+[^]*pools ended with status 1/,
  );
  await tenant('create configmap while-down');
  await expect(tenant('create -f -', pool('v1', 'c', { replicas: 1 }))).rejects.toThrow('webhook');
});

test('a syntax error is shown, and the next save installs the changed kind and access', async () => {
  await dev.after(
    () => project.edit('src/kinds.ts', 'replicas: z.int()', 'replicas z.int()'),
    /kinds\.ts:7[^]*Save a file to try again/,
  );
  await dev.after(() => {
    project.edit('src/main.ts', 'new new,', 'new');
    project.edit('src/operator.ts', /webhooks\.mutate.*/, '');
    project.edit('src/operator.ts', "mutating: ['pools'],", '');
    project.edit('src/operator.ts', 'owns:', "reads: ['secrets'], owns:");
    project.edit('src/kinds.ts', 'replicas z.int()', 'replicas: z.int(), tier: z.int().optional()');
  }, ready);
  expect(JSON.stringify((await get(crd)).spec.versions)).toContain('"tier"');
  const asOperator = '--as=system:serviceaccount:pools-system:pools';
  await admin(`get secrets -n dev-tenant ${asOperator}`);
  await expect(get('mutatingwebhookconfiguration/pools')).rejects.toThrow('not found');
});

test('a stored version is retired by the steps in the guide', async () => {
  await project.coppice(['manifests', '--out=two-versions.yaml']);
  await dev.after(() => project.edit('src/kinds.ts', /export const crd.*/, ''), ready);
  expect((await get(crd)).status.storedVersions).toEqual(['v1alpha1', 'v1']);

  await until('the objects to be written again', async () => {
    const list = await get('pools.v1.pools.example.com --all-namespaces --show-managed-fields');
    for (const { metadata } of list.items) {
      const kept = metadata.managedFields.filter(
        ({ apiVersion }) => !apiVersion.endsWith('alpha1'),
      );
      metadata.managedFields = kept.length > 0 ? kept : [{}];
    }
    return admin('replace -f -', list);
  });
  const patch = JSON.stringify({ status: { storedVersions: ['v1'] } });
  await admin(`patch ${crd} --subresource=status --type=merge -p ${patch}`);

  await dev.after(() => {
    project.edit('src/operator.ts', /webhooks\.convert.*/, '');
    project.edit('src/kinds.ts', /export const PoolAlpha.*/, '');
  }, ready);
  expect((await get(crd)).spec).toMatchObject({
    versions: [{ name: 'v1' }],
    conversion: { strategy: 'None' },
  });
  expect((await get('pool/a -n dev-tenant')).spec).toEqual({ replicas: 3 });
  // The server would refuse this if the object's managedFields still named the old version.
  await tenant('apply --server-side -f -', pool('v1', 'a', { replicas: 3, tier: 1 }));
});

test('a second project shares the sandbox, whatever has become of its kubeconfig', async () => {
  project.write('.sandbox/kubeconfig', foreignKubeconfig);
  const hello = createProject(`${dir}/hello`, scaffoldFiles('hello'));
  const KUBECONFIG = `${dir}/pools/.sandbox/kubeconfig`;
  await using second = hello.dev([], { ...elsewhere, KUBECONFIG });
  await second.until('the operator', () => second.output().includes('hello is ready'));
  const greet = (who) =>
    tenant('apply -f -', {
      apiVersion: 'hello.example.com/v1',
      kind: 'Greeting',
      metadata: { name: 'a' },
      spec: { who },
    });
  await expect(greet('nobody')).rejects.toThrow('must be for somebody');
  await greet('world');
  await until('the ConfigMap', () => tenant('get configmap/greeting-a'));

  // Under its old name, its webhook would go on refusing every Greeting.
  await second.after(() => {
    hello.write('src/operator.ts', hello.read('src/operator.ts').replace("'hello'", "'hi'"));
    hello.write('src/webhooks.ts', hello.read('src/webhooks.ts').replaceAll("'hello'", "'hi'"));
  }, /hi is ready/);
  await expect(get('validatingwebhookconfiguration/hello')).rejects.toThrow('not found');

  const processes = processTree(second.pid);
  expect(await second.stop('SIGINT', 60_000)).toMatchObject({ code: 0 });
  await expect.poll(() => processes.map(commandOf).filter(Boolean)).toEqual([]);
  expect(existsSync(`${dir}/hello/.sandbox`)).toBe(false);
  expect((await get('operatorscope/pools -n pools-system')).status.namespaces).toContain(
    'dev-tenant',
  );
});

test('kubectl applies the manifests again without wiping a caBundle, and can drop a conversion', async () => {
  const bundle = async () =>
    (await get('validatingwebhookconfiguration/pools')).webhooks[0].clientConfig.caBundle;
  const caBundle = await bundle();
  // With the operator stopped, nothing puts a wiped bundle back.
  await dev.after(() => project.write('src/main.ts', ''), /pools ended with status 0/);
  await admin('delete pool/a -n dev-tenant');
  await admin('apply -f two-versions.yaml');
  const conversion = { webhook: { clientConfig: { caBundle } } };
  await admin(`patch ${crd} --type=merge -p ${JSON.stringify({ spec: { conversion } })}`);
  for (const how of ['apply', 'apply --server-side --force-conflicts']) {
    await admin(`${how} -f two-versions.yaml`);
    expect((await get(crd)).spec.conversion).toMatchObject(conversion);
    expect(await bundle()).toBe(caBundle);
  }

  await project.coppice(['manifests']);
  const storeV1 = [0, 1].map((index) => ({
    op: 'replace',
    path: `/spec/versions/${index}/storage`,
    value: index === 1,
  }));
  await admin(`patch ${crd} --type=json -p ${JSON.stringify(storeV1)}`);
  const patch = JSON.stringify({ status: { storedVersions: ['v1'] } });
  await admin(`patch ${crd} --subresource=status --type=merge -p ${patch}`);
  await expect(admin('apply --server-side --force-conflicts -f deploy')).rejects.toThrow(
    'spec.conversion',
  );
  await admin('apply -f deploy');
  expect((await get(crd)).spec.conversion).toEqual({ strategy: 'None' });
});

test('Ctrl-C leaves no process, and no other cluster was ever dialled', async () => {
  const processes = processTree(dev.pid);
  expect(processes.map(commandOf).join()).toContain('kube-apiserver');
  expect(await dev.stop('SIGINT', 120_000)).toMatchObject({ code: 0 });
  await expect.poll(() => processes.map(commandOf).filter(Boolean)).toEqual([]);
  expect(existsSync(`${dir}/pools/.sandbox/sandbox.json`)).toBe(false);
  expect(readFileSync(elsewhere.KUBECONFIG, 'utf8')).toBe(foreignKubeconfig);
  expect(strayConnections).toBe(0);
});
