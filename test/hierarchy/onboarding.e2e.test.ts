import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { ConfigMap, Namespace } from 'coppice/kube';
import { expiryOf, HierarchyConfiguration, SubnamespaceAnchor } from 'coppice/tenancy';
import { findProgram, run, tempDir, until } from 'coppice/testing';
import { afterAll, expect, test, vi } from 'vitest';
import { appScript, nodeEnv, nodeFlags, packageFile } from '../../apps/cli/src/installation.ts';
import { create, find, grow, patch, sandbox, useSandbox, vanishes } from './cluster.fixture.ts';

// A section starts up to ten programs, each of which takes many seconds on a busy machine.
vi.setConfig({ testTimeout: 600_000 });
const slowly = { timeout: 180_000, interval: 500 };

// The guide's sections in order, each with what it promises. The commands that it uses are tried between them.
useSandbox({ apps: ['hierarchy-watcher', 'scope-controller', 'example-operator'] });

const bin = await tempDir();
afterAll(() => bin[Symbol.asyncDispose]());
for (const name of ['kubectl', 'helm'] as const)
  symlinkSync(await findProgram(name), `${bin.path}/${name}`);
const cli = [process.execPath, ...nodeFlags, appScript('cli')].map((it) => `'${it}'`).join(' ');
writeFileSync(`${bin.path}/coppice`, `#!/bin/sh\nexec ${cli} "$@"\n`, { mode: 0o755 });

function sh(script: string) {
  const PATH = `${bin.path}:${process.env.PATH}`;
  const env = { ...nodeEnv, PATH, HOME: bin.path, KUBECONFIG: sandbox.plane.kubeconfig };
  return run('bash', ['-euo', 'pipefail', '-c', script], { env, cwd: packageFile() });
}

/** The shell blocks under one heading of the guide. */
function blocksOf(heading: string): string[] {
  const sections = readFileSync(packageFile('docs/onboarding.md'), 'utf8').split(/^## /m);
  const section = sections.find((it) => it.startsWith(heading)) ?? '';
  const blocks = [...section.matchAll(/^```sh\n(.*?)^```/gms)].map(([, code = '']) => code);
  expect(blocks).not.toEqual([]);
  return blocks;
}
const follow = (heading: string) => sh(blocksOf(heading).join(''));

const team = '--as=ada --as-group=shop-admins';
const ci = '--as=system:serviceaccount:shop-previews:ci';
const outcomeOf = (script: string) => sh(script).then(() => 'allowed', String);

test('the team gets a tree whose rules it cannot weaken', async () => {
  await until('the watcher to have made its configuration', () =>
    sh('kubectl get hncconfiguration config'),
  );
  await follow('Prepare the cluster');
  await follow('Create the team');

  const tryPolicy = (spec: object) => {
    const policy = {
      apiVersion: 'networking.k8s.io/v1',
      kind: 'NetworkPolicy',
      metadata: { name: 'own' },
      spec,
    };
    return outcomeOf(
      `kubectl create --dry-run=server -n shop-prod ${team} -f - <<< '${JSON.stringify(policy)}'`,
    );
  };
  await expect
    .poll(() => tryPolicy({ podSelector: {}, ingress: [{}] }), slowly)
    .toMatch(/platform team's/);
  expect(await tryPolicy({ podSelector: {}, policyTypes: ['Egress'] })).toBe('allowed');
  const weaker =
    '{"spec":{"labels":[{"key":"pod-security.kubernetes.io/enforce-version","value":"v1.0"}]}}';
  for (const [command, refusal] of [
    ['delete networkpolicy isolate-shop -n shop', /is inherited/],
    ['run root --image=none -n shop-prod', /violates PodSecurity "restricted/],
    [`patch subns shop-prod -n shop --type=merge -p '${weaker}'`, /cluster-wide rights/],
    ['delete hierarchicalresourcequota total -n shop', /ask an admin of the parent/],
    ['create service nodeport open --tcp=80 -n shop-prod', /exceeded/],
  ] as const) {
    expect(await outcomeOf(`kubectl ${command} ${team}`)).toMatch(refusal);
  }
});

test('describe and tree show a tenant what binds it, with its own rights', async () => {
  await expect
    .poll(async () => JSON.parse(await sh(`coppice describe shop-prod -o json ${team}`)), slowly)
    .toMatchObject({
      ...{ parent: 'shop', tenant: 'shop', children: [], expiries: [], conditions: [] },
      budgets: [{ namespace: 'shop', name: 'total', hard: { pods: '50' }, used: { pods: '0' } }],
      operators: [{ scope: 'bundles-system/bundles', clusterRoles: ['bundles'] }],
      inherited: expect.arrayContaining([
        { kind: 'Label', name: 'pod-security.kubernetes.io/enforce=restricted', from: 'shop' },
        { kind: 'NetworkPolicy.networking.k8s.io', name: 'isolate-shop', from: 'tenants' },
        { kind: 'RoleBinding.rbac.authorization.k8s.io', name: 'admins', from: 'shop' },
      ]),
    });
  expect(await sh(`coppice describe shop ${team}`)).toMatch(
    /^Children: +shop-prod\nExpires: +you may not read.*\n.*\n.*\n +shop\/total +pods +0 +50$/m,
  );
  expect(await sh('coppice describe shop')).toMatch(/NetworkPolicy\S+ +isolate-shop +tenants/);
  expect(await sh(`coppice tree shop ${team}`)).toMatch(/^shop .* pods: 0\/50/m);
  expect(await outcomeOf('coppice describe default')).toMatch(/"default" is in no tree/);
});

test('its CI makes previews that expire, extends them, and deletes them twice', async () => {
  const [setUp = '', push = '', close = ''] = blocksOf('Give its CI previews');
  const hoursLeft = async () => {
    const expiry = expiryOf((await find(SubnamespaceAnchor, 'shop-previews/shop-pr-17'))!);
    return expiry?.state === 'set' && Math.round((expiry.at - Date.now()) / 3_600_000);
  };
  await sh(setUp);
  expect(await sh(push)).toMatch(/is ready, and expires at 2/);
  expect(await hoursLeft()).toBe(48);
  await sh(push.replace('48h', '30d'));
  expect(await hoursLeft()).toBe(720);
  expect(await sh(`coppice describe shop-pr-17 ${ci}`)).toMatch(/^Expires: +2.* \(in 720h\)$/m);
  expect(await outcomeOf(push.replace('48h', '48'))).toMatch(/such as 90m/);
  expect(await outcomeOf(`coppice create shop-prod -n shop --ttl 1h ${team}`)).toMatch(
    /exists and does not expire/,
  );
  expect(await outcomeOf(`kubectl get secrets -n shop-prod ${ci}`)).toMatch(/Forbidden/);

  expect(await sh(close)).toMatch(/is deleted/);
  expect(await sh(close)).toBe('');
  expect(await outcomeOf(close.replace('--ignore-not-found', ''))).toMatch(/404/);
});

test('a finalizer that holds a deletion is named to the tenant, and tree still shows the namespace', async () => {
  await grow('shop', 'shop-old', 'shop-old-db');
  await create(ConfigMap, 'shop-old-db/held', {
    metadata: { finalizers: ['example.com/failing'] },
  });
  const remove = (flags: string) => outcomeOf(`coppice delete shop-old -n shop ${flags} ${team}`);
  expect(await remove('')).toMatch(/has children.*as --cascade does/);
  expect((await find(HierarchyConfiguration, 'shop-old/hierarchy'))?.spec).toEqual({
    parent: 'shop',
  });

  const holder = /is held: in "shop-old-db", the finalizer example.com\/failing .*configmaps/;
  await expect.poll(() => remove('--cascade --timeout=2s'), slowly).toMatch(holder);
  for (const user of [team, '']) {
    const tree = await sh(`coppice tree shop ${user}`);
    expect(tree).toMatch(/shop-old .*Terminating/);
    expect(tree).toMatch(holder);
  }
  await patch(ConfigMap, 'shop-old-db/held', { metadata: { finalizers: null } });
  await vanishes(Namespace, 'shop-old-db');
});

test('offboarding leaves nothing of the team', async () => {
  await follow('Offboard it');
  expect(await sh('kubectl get namespaces -o name; kubectl get networkpolicies -A')).not.toMatch(
    'shop',
  );
});

test('tree shows a root that has been deleted, with its orphans', async () => {
  await grow('tenants', 'left', 'left-child');
  await sandbox.stopApp('hierarchy-watcher');
  await sh(`kubectl delete namespace tenants --wait=false`);
  await sandbox.startApp('hierarchy-watcher');
  await vanishes(Namespace, 'tenants');
  expect(await sh('coppice tree -A')).toMatch(
    /^tenants .*RootDeleted.*\n└── left .*\n +└── left-child/m,
  );
});
