import { execFile } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import path from 'node:path';
import { promisify } from 'node:util';
import {
  ConfigMap,
  LimitRange,
  RoleBinding,
  Secret,
  Service,
  ValidatingAdmissionPolicy,
  ValidatingAdmissionPolicyBinding,
} from 'coppice/kube';
import { HierarchicalResourceQuota } from 'coppice/tenancy';
import { tempDir, until } from 'coppice/testing';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { appScript, nodeFlags } from '../../apps/cli/src/installation.ts';
import {
  appears,
  create,
  find,
  outcome,
  patch,
  sandbox,
  useSandbox,
  vanishes,
} from '../hierarchy/cluster.fixture.ts';
import { shapeWithSurprises } from './cluster.fixture.ts';

const naive = {
  hierarchy: {
    roots: ['org', 'typo'],
    managedLabels: ['owner'],
    propagatableResources: ['secrets', 'limitranges'].map((resource) => ({ group: '', resource })),
  },
  scope: { operatorNamespaces: ['whole'] },
};
const matching = {
  hierarchy: {
    roots: ['org'],
    excludedNamespaces: ['monitoring'],
    noPropagationLabels: ['local=yes'],
    unpropagatedLabels: ['private'],
    unpropagatedAnnotations: ['example.com/private'],
    managedLabels: ['tier|zone'],
    managedAnnotations: ['example\\.com/.*'],
  },
};

/** What the check said before the chart was installed, and the requests that it sent. */
const before = { naive: [], matching: [], text: '', requests: [] };

useSandbox({
  values: matching,
  helmArgs: ['--take-ownership', '--force-conflicts'],
  async beforeInstall(plane) {
    await shapeWithSurprises(plane);
    await using dir = await tempDir();
    const { kubeconfig } = plane;
    const as = ['--as=auditor', '--as-group=system:masters'];
    const check = async (name, values, ...args) => {
      const file = path.join(dir.path, name);
      await writeFile(file, stringify(values));
      return doctor(kubeconfig, '--migrate', '-f', file, ...as, ...args);
    };
    before.naive = JSON.parse(await check('naive.yaml', naive, '-o', 'json')).items;
    before.matching = JSON.parse(await check('matching.yaml', matching, '-o', 'json')).items;
    before.text = await check('matching.yaml', matching);
    before.requests = (await plane.auditEvents()).filter((it) => it.impersonatedUser);
  },
});

/** The standard output of a run that finds a fault, and so exits with 1. */
async function doctor(kubeconfig, ...args) {
  const command = [...nodeFlags, appScript('cli'), 'doctor', '--kubeconfig', kubeconfig, ...args];
  const result = await promisify(execFile)(process.execPath, command).catch((error) => error);
  expect(result).toMatchObject({ code: 1, stdout: expect.stringMatching(/./) });
  return result.stdout;
}
const findings = async (...args) =>
  JSON.parse(await doctor(sandbox.plane.kubeconfig, '-o', 'json', ...args)).items;

const fault = (detail, objects?, remedy = '') =>
  expect.objectContaining({
    ok: false,
    detail: expect.stringContaining(detail),
    remedy: expect.stringContaining(remedy),
    ...(objects && { objects }),
  });
const faultsOf = (all, check) => all.filter((it) => it.check === check && !it.ok);

const dropOuts = [
  fault('"default", which is excluded', ['full-of-default'], 'another parent'),
  fault('names are excluded', ['kube-addons', 'kube-tools']),
  fault(
    '"bystander" is not in hierarchy.roots',
    ['unlisted'],
    'add "bystander" to hierarchy.roots',
  ),
];

test("HNC's budgets stay in force", async () => {
  const add = (key) => outcome(create(Service, key, { spec: { clusterIP: 'None' } }));
  await expect.poll(() => add('app/third')).toBe('allowed');
  expect(await add('team/fourth')).toContain('exceeded hierarchical quota in namespace "team"');
  await expect
    .poll(async () => (await find(HierarchicalResourceQuota, 'team/budget')).status)
    .toHaveProperty('requestsSummary', 'services: 3/3');
});

test('the check before a takeover only reads', () => {
  expect(new Set(before.requests.map(({ verb }) => verb))).toEqual(new Set(['get', 'list']));
});

test("it asks for a value for each of HNC's flags, until they match", () => {
  expect(faultsOf(before.naive, 'Flags').map(({ remedy }) => remedy)).toEqual([
    'add ["monitoring"] to hierarchy.excludedNamespaces',
    'add ["tier"] to hierarchy.managedLabels',
    'add ["example\\\\.com/.*"] to hierarchy.managedAnnotations',
    'add ["local=yes"] to hierarchy.noPropagationLabels',
    'add ["private"] to hierarchy.unpropagatedLabels',
    'add ["example.com/private"] to hierarchy.unpropagatedAnnotations',
  ]);
  expect(faultsOf(before.matching, 'Flags')).toEqual([]);
  expect(before.text).toContain('If that matters, set hierarchy.adopt to "[a-z-]+".');
});

test('it names what would drop out or halt', () => {
  expect(faultsOf(before.matching, 'Trees')).toEqual([
    ...dropOuts,
    fault('its parent "kube-tools" would not take part', ['below-tools']),
  ]);
  expect(before.naive).toContainEqual(fault('do not exist', ['typo']));
  expect(before.naive).toContainEqual(fault('scope.operatorNamespaces is in a tree', ['whole']));
  expect(before.text).toMatch(/FAULT +Trees +the tree of "bystander".*\n +- unlisted\n +To fix it/);
});

test('it names what the wrong values would copy, remove or stop propagating', () => {
  expect(before.naive).toContainEqual(fault('newly copied', ['team secrets/local, to app']));
  expect(before.naive).toContainEqual(fault('would be removed', ['team: owner']));
  expect(before.naive).toContainEqual(fault('configmaps would stop', undefined, 'propagatable'));
  expect(faultsOf(before.matching, 'Labels')).toEqual([]);
});

test('what it says of copies is what the takeover then does', async () => {
  expect(faultsOf(before.matching, 'Copies')).toEqual([
    fault('revoked, as their sources are gone', ['app rolebindings/stale, from team']),
    fault('conflicts', ['app configmaps/settings']),
    fault('objects would be newly copied', ['team configmaps/uncopied, to app']),
    fault('finalizers would be newly copied', ['team limitranges/held, to app']),
  ]);
  await vanishes(RoleBinding, 'app/stale');
  await appears(ConfigMap, 'app/uncopied');
  await appears(LimitRange, 'app/held');
  await create(Secret, 'team/later');
  await appears(Secret, 'app/later');
  expect(await find(Secret, 'app/local')).toBeUndefined();
  expect((await find(ConfigMap, 'app/settings')).metadata.labels).toBeUndefined();
});

test('afterwards the doctor names what has dropped out, and each condition', async () => {
  const halted = fault(
    'ActivitiesHalted/',
    expect.arrayContaining([expect.stringMatching(/^below-tools: /)]),
  );
  await expect
    .poll(async () => faultsOf(await findings(), 'Trees'))
    .toEqual(expect.arrayContaining([...dropOuts, halted]));
});

test("it tries a subnamespace through the cluster's own admission, as the watcher", async () => {
  const dryRun = async () => (await findings()).find(({ check }) => check === 'Dry run');
  expect(await dryRun()).toMatchObject({ ok: true });
  const rule = { apiGroups: [''], apiVersions: ['*'], operations: ['CREATE'] };
  const expression = "!request.userInfo.username.startsWith('system:serviceaccount:')";
  await create(ValidatingAdmissionPolicy, 'people-only', {
    spec: {
      matchConstraints: { resourceRules: [{ ...rule, resources: ['namespaces'] }] },
      validations: [{ expression, message: 'only people make namespaces' }],
    },
  });
  const spec = { policyName: 'people-only', validationActions: ['Deny'] };
  await create(ValidatingAdmissionPolicyBinding, 'people-only', { spec });
  await expect.poll(dryRun).toEqual(fault('only people make namespaces'));
  expect(await sandbox.plane.kubectl(['get', 'namespaces'])).not.toContain('doctor-');
});

test('the check before the way back names what HNC would delete or overwrite', async () => {
  const annotations = { 'propagate.hnc.x-k8s.io/select': 'tier != gold' };
  await until('the source', () => create(Secret, 'org/picky', { metadata: { annotations } }));
  await sandbox.stopApp('hierarchy-watcher');
  await patch(Secret, 'team/later', { metadata: { finalizers: ['example.com/held'] } });
  const all = await findings('--migrate-back');
  expect(faultsOf(all, 'Copies')).toEqual([
    fault('would overwrite', ['app configmaps/settings']),
    fault('cannot parse', [expect.stringMatching(/^org secrets\/picky: .*write KEY notin/)]),
    fault('has a finalizer', expect.arrayContaining(['team secrets/later'])),
  ]);
  expect(all.find(({ check }) => check === 'Flags').objects).toContain(
    '--nopropagation-label=local=yes',
  );
});
