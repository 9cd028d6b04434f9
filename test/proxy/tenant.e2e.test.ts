// What a tenant sees with their own rights alone. Later tests build on earlier ones.
import { once } from 'node:events';
import { statSync } from 'node:fs';
import { request } from 'node:https';
import { json } from 'node:stream/consumers';
import { KubeClient, MutatingWebhookConfiguration, RoleBinding } from 'coppice/kube';
import { SelfNamespaceReview } from 'coppice/tenancy';
import { run, startProcess, tempDir, until } from 'coppice/testing';
import { afterAll, describe, expect, test } from 'vitest';
import { reviewNamespaces } from '../../apps/cli/src/own-namespaces/review.ts';
import { startSandbox } from '../../apps/cli/src/sandbox/index.ts';
import { addSubnamespace, Anchor, coppice } from '../e2e/tenant.fixture.ts';
import { addFullNamespace, bind, clusterWideReads, kubectlPath } from './world.fixture.ts';
import { setParent, startProxy } from './world.fixture.ts';

const stack = new AsyncDisposableStack();
afterAll(() => stack.disposeAsync());
const dir = stack.use(await tempDir()).path;
const sandbox = stack.use(
  await startSandbox({ apps: ['hierarchy-watcher'], values: { hierarchy: { adopt: 'full-.*' } } }),
);
const { plane } = sandbox;
const { client } = plane;

await addSubnamespace(client, 'tenants', 'acme');
await addSubnamespace(client, 'tenants', 'globex');
await addSubnamespace(client, 'acme', 'acme-dev');
await addSubnamespace(client, 'globex', 'globex-dev');
const alice = await plane.serviceAccount('default', 'alice');
const aliceSubject = { kind: 'ServiceAccount', namespace: 'default', name: 'alice' };
await bind(client, { namespace: 'acme', name: 'alice', role: 'admin' }, aliceSubject);

const everyNamespace = ['acme', 'acme-dev', 'globex', 'globex-dev', 'tenants'];
const user = (name) => ({ kind: 'User', name });
const group = (name) => ({ kind: 'Group', name });
const notCopied = { 'propagate.hnc.x-k8s.io/none': 'true' };
const connectAs = (as, asGroups = []) =>
  KubeClient.connect({ kubeconfig: plane.kubeconfig, env: {}, overrides: { as, asGroups } });

async function namesOf(name, ...groups) {
  await using caller = await connectAs(name, groups);
  return (await reviewNamespaces(caller)).namespaces.map((it) => it.name);
}

const addConfigMap = (namespace, name, labels = {}) =>
  client.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace, name, labels } });

describe("a user's own namespaces", () => {
  test('are listed and drawn with no starting point, and name no other', async () => {
    await expect.poll(() => namesOf(alice.username)).toEqual(['acme', 'acme-dev']);
    expect(await coppice(alice.kubeconfig, 'namespaces')).toBe(
      'NAME       PARENT\nacme       -\nacme-dev   acme\n',
    );
    await expect
      .poll(() => coppice(alice.kubeconfig, 'tree'))
      .toMatch(/^NAMESPACE .*\nacme +acme .*\n└── acme-dev +acme .*\n$/);
  });

  test('come from inherited and direct bindings, of the user and of their groups', async () => {
    await bind(client, { namespace: 'globex', name: 'ops', role: 'view' }, group('ops'));
    await bind(
      client,
      { namespace: 'acme', name: 'bob', role: 'view', annotations: notCopied },
      user('bob'),
    );
    await expect.poll(() => namesOf('bob', 'ops')).toEqual(['acme', 'globex', 'globex-dev']);
    expect(await namesOf('bob')).toEqual(['acme']);
    expect(await namesOf('ops', 'bob')).toEqual([]);
    expect(await coppice(plane.kubeconfig, 'tree', '--as=bob')).toMatch(
      /^NAMESPACE .*\nacme .*\n$/,
    );
  });

  test('come from a binding with many subjects, and from a role with few rights', async () => {
    await plane.kubectl(['create', 'clusterrole', 'narrow', '--verb=get', '--resource=configmaps']);
    const many = Array.from({ length: 500 }, (_, n) => user(`user-${n}`));
    await bind(client, { namespace: 'acme', name: 'many', role: 'narrow' }, ...many);
    await expect.poll(() => namesOf('user-321')).toEqual(['acme', 'acme-dev']);
    expect(await namesOf('user-500')).toEqual([]);
    expect(await coppice(plane.kubeconfig, 'tree', '--as=user-321')).toMatch(
      /\nacme .*forbidden.*\n└── acme-dev /,
    );
  });

  test('do not come from a binding to everyone, or from a narrow one in the root', async () => {
    const everyone = ['system:authenticated', 'system:serviceaccounts'].map(group);
    const open = await bind(
      client,
      { namespace: 'globex', name: 'open', role: 'view' },
      ...everyone,
      user('carol'),
    );
    await bind(client, { namespace: 'tenants', name: 'staff', role: 'narrow' }, group('staff'));
    await bind(
      client,
      { namespace: 'tenants', name: 'dave', role: 'view', annotations: notCopied },
      user('dave'),
    );
    await bind(client, { namespace: 'tenants', name: 'platform', role: 'view' }, group('platform'));
    for (const namespace of everyNamespace) {
      await until('the copies', () => client.find(RoleBinding, { namespace, name: 'staff' }));
    }
    await expect.poll(() => namesOf('erin', 'platform')).toEqual(everyNamespace);
    await expect.poll(() => namesOf('carol')).toEqual(['globex', 'globex-dev']);

    expect(await namesOf(alice.username, 'system:serviceaccounts', 'staff')).toEqual([
      'acme',
      'acme-dev',
    ]);
    expect(await namesOf('dave', 'staff')).toEqual(['tenants']);
    await client.delete(open);
    await expect.poll(() => namesOf('carol')).toEqual([]);
  });

  test('are all those in the trees for a cluster admin', async () => {
    expect(await namesOf('root', 'system:masters')).toEqual(everyNamespace);
  });

  test('are asked for only by a dry run, whose status cannot be forged', async () => {
    await using caller = await connectAs('nobody');
    const { apiVersion, kind } = SelfNamespaceReview;
    const status = { digest: 'x', namespaces: [{ name: 'globex' }] };
    const review = { apiVersion, kind, metadata: { name: 'self' }, status };
    await expect(caller.create(review)).rejects.toThrow('never stored');
    const answer = (await caller.create(review, { dryRun: true })).status;
    expect(answer.namespaces).toEqual([]);
    const again = await caller.create(
      { ...review, spec: { knownDigest: answer.digest } },
      { dryRun: true },
    );
    expect(again.status).toEqual({ digest: answer.digest });
  });

  test('are told to nobody who calls the webhook without its key', async () => {
    const { webhooks } = await client.get(MutatingWebhookConfiguration, {
      name: 'coppice-hierarchy',
    });
    const { url, caBundle } = webhooks.find(({ name }) => name.startsWith('answers.')).clientConfig;
    const { apiVersion, kind } = SelfNamespaceReview;
    const [group, version] = apiVersion.split('/');
    const review = {
      ...{ uid: 'call', name: 'self', operation: 'CREATE', dryRun: true },
      kind: { group, version, kind },
      resource: { group, version, resource: 'selfnamespacereviews' },
      userInfo: { username: 'root', groups: ['system:masters'] },
      object: { apiVersion, kind, metadata: { name: 'self' } },
    };
    async function patchFrom(path) {
      const call = request(new URL(path, url), {
        method: 'POST',
        headers: { 'content-type': 'application/json' },
        ca: Buffer.from(caBundle, 'base64'),
      }).end(
        JSON.stringify({
          apiVersion: 'admission.k8s.io/v1',
          kind: 'AdmissionReview',
          request: review,
        }),
      );
      const [answer] = await once(call, 'response');
      return Buffer.from((await json(answer)).response.patch ?? '', 'base64').toString();
    }
    expect(await patchFrom(url)).toContain('globex');
    expect(await patchFrom('/reviews')).toBe('');
    expect(await patchFrom('/answers/public')).toBe('');
  });

  test("fail clearly if one of the cluster's policies refuses the review", async () => {
    const input = `
      {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: strict}, spec: {
        matchConstraints: {resourceRules: [{apiGroups: [coppice.dev], apiVersions: ['*'], operations: [CREATE], resources: ['*']}]},
        validations: [{expression: "request.userInfo.username != 'frank'", message: needs a label}]}}\n---
      {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: strict},
        spec: {policyName: strict, validationActions: [Deny]}}`;
    await plane.kubectl(['create', '-f-'], { input: `---${input}` });
    await expect
      .poll(() => namesOf('frank').catch(String))
      .toMatch(/admission rules.*needs a label/);
  });
});

describe('kubectl through coppice proxy', () => {
  const file = `${dir}/kubeconfig`;
  const env = { KUBECONFIG: file, HOME: dir };
  const kubectl = (...args) => run(kubectlPath, args, { env });
  let proxy;

  test('lists the namespaces, and objects in all of them', async () => {
    await addConfigMap('acme', 'one', { tier: 'web' });
    await addConfigMap('acme-dev', 'two', { tier: 'db' });
    await addConfigMap('acme-dev', 'three', { tier: 'web' });
    await addConfigMap('globex', 'secret-plan', { tier: 'web' });
    proxy = stack.use(await startProxy(alice.kubeconfig, file, '-n', 'acme-dev'));
    expect(statSync(file).mode & 0o777).toBe(0o600);

    expect(await kubectl('get', 'ns')).toMatch(
      /^NAME +STATUS +AGE\nacme +Active .*\nacme-dev +Active .*\n$/,
    );
    expect(await kubectl('get', 'cm', '-A', '-l', 'tier=web')).toMatch(
      /^NAMESPACE +NAME +DATA +AGE\nacme +one +0 .*\nacme-dev +three +0 .*\n$/,
    );
    const names = (...args) =>
      kubectl('get', 'cm', '-o', 'jsonpath={.items[*].metadata.name}', ...args);
    expect(await names('-A', '-l', 'tier', '--chunk-size=1')).toBe('one three two');
    expect(await names('-A', '--field-selector=metadata.name=two')).toBe('two');
    expect(await names('-l', 'tier')).toBe('three two');
  });

  test("passes other requests on, with the tenant's own rights", async () => {
    expect(await kubectl('create', 'cm', 'four')).toBe('configmap/four created\n');
    expect(await kubectl('auth', 'whoami')).toContain(alice.username);
    await expect(kubectl('get', 'cm', '-n', 'globex')).rejects.toThrow('Forbidden');
  });

  test('watches namespaces come, move and go, and outlasts a restart of the watcher', async () => {
    const watch = (...args) =>
      startProcess({
        command: kubectlPath,
        args: ['get', ...args, '-w', '--output-watch-events'],
        env,
      });
    await using maps = watch('cm', '-A', '-l', 'tier');
    await using namespaces = watch('ns');
    const sees = (watcher, line) => watcher.until(String(line), () => line.test(watcher.output()));
    await Promise.all([sees(maps, /ADDED +acme +one/), sees(namespaces, /ADDED +acme-dev/)]);

    await addSubnamespace(client, 'acme-dev', 'acme-new');
    await addConfigMap('acme-new', 'fresh', { tier: 'web' });
    await Promise.all([sees(maps, /ADDED +acme-new +fresh/), sees(namespaces, /ADDED +acme-new/)]);

    await sandbox.stopApp('hierarchy-watcher');
    await sees(proxy, /your namespaces stay as they were/);
    await sandbox.startApp('hierarchy-watcher');

    await addFullNamespace(client, 'globex', 'full-one');
    await addConfigMap('full-one', 'moved', { tier: 'web' });
    await setParent(client, 'full-one', 'acme');
    await sees(maps, /ADDED +full-one +moved/);
    expect(maps.output() + namespaces.output()).not.toContain('DELETED');
    await setParent(client, 'full-one', 'globex');
    await Promise.all([
      sees(maps, /DELETED +full-one +moved/),
      sees(namespaces, /DELETED +full-one/),
    ]);

    await client.delete({ ...Anchor, metadata: { namespace: 'acme-dev', name: 'acme-new' } });
    await Promise.all([
      sees(maps, /DELETED +acme-new +fresh/),
      sees(namespaces, /DELETED +acme-new/),
    ]);

    // kubectl never lists again: had its watch ended, so would it.
    expect([maps.running, namespaces.running]).toEqual([true, true]);
    expect(maps.output().match(/ADDED +acme +one/g)).toHaveLength(1);
    expect(maps.output() + namespaces.output()).not.toMatch(/globex|tenants/);
  });

  test('has read nothing cluster-wide, and ends on SIGTERM', async () => {
    const events = await plane.auditEvents({ user: alice.username });
    expect(events.filter(({ verb }) => verb === 'watch')).not.toEqual([]);
    expect(clusterWideReads(events)).toEqual([]);
    expect(await proxy.stop('SIGTERM', 60_000)).toEqual({ code: 0, signal: null });
  });
});

test('follow mode says what it lacks, and works from a starting point', async () => {
  await sandbox.stopApp('hierarchy-watcher');
  await sandbox.upgrade({ hierarchy: { mode: 'follow' } });
  // HNC would give an admin this.
  await plane.kubectl([
    'create',
    'clusterrole',
    'hnc',
    '--verb=get,list,watch',
    '--resource=hierarchyconfigurations',
  ]);
  await plane.kubectl([
    'label',
    'clusterrole',
    'hnc',
    'rbac.authorization.k8s.io/aggregate-to-admin=true',
  ]);
  const asAlice = (...args) => coppice(alice.kubeconfig, ...args).catch(String);

  await expect
    .poll(() => asAlice('namespaces'))
    .toMatch(/cannot find your namespaces: .*manage mode/);
  expect(await asAlice('proxy', '--', 'true')).toMatch(/manage mode.*with -n$/);
  await expect
    .poll(() => asAlice('proxy', '-n', 'acme', '--', kubectlPath, 'get', 'ns', '-o', 'name'))
    .toContain('namespace/acme\nnamespace/acme-dev\n');
  expect(await asAlice('namespaces', '-n', 'acme')).toMatch(/^NAME .*\nacme +-\nacme-dev +acme\n/);
});
