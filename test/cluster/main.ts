// The main job on real pods: `npm run test:cluster -- --kubeconfig FILE --image NAME:TAG`.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { ConfigMap, Job, Namespace, Pod, RoleBinding, Secret } from 'coppice/kube';
import { until } from 'coppice/testing';
import { packageFile } from '../../apps/cli/src/installation.ts';
import {
  addSubnamespace,
  applyBundle,
  deleteAndAwaitRepair,
  operatorUser,
  reconciled,
} from '../e2e/tenant.fixture.ts';
import { gatewaySteps } from './gateway.ts';
import { operatorPatch, ownRedis, redisNamespace } from './own-redis.ts';
import { connect } from './target.ts';

const target = await connect();
const { client, coppice, helm, helmUntil, kubectl, image, imageValues, describe } = target;
const system = 'coppice-system';
const created = ['tenants', 'partners', 'bundles-system', 'more-operators', redisNamespace, system];
const subnamespaces = [];
const loadGapMs = 2000;
const twoRoots = '--set=hierarchy.roots={tenants,partners}';

const install = (...more) =>
  helm(
    ...['upgrade', '--install', 'coppice', packageFile('deploy/chart'), '-n', system],
    ...['--values', packageFile('apps/example-operator/values.yaml'), ...imageValues],
    '--set=scope.clusterRoles={bundles,traefik}',
    ...['--wait', '--timeout=4m', ...more],
  );
const pods = async (namespace, labelSelector) =>
  (await client.list(Pod, { namespace, labelSelector })).items.filter(
    ({ metadata }) => !metadata.deletionTimestamp,
  );
const allPods = async () => [...(await pods(system)), ...(await pods('bundles-system'))];
const uids = (objects) => objects.map(({ metadata }) => metadata.uid).sort();
const passwords = async () =>
  (await client.get(Secret, { namespace: system, name: 'coppice-redis' })).data;

async function redisUrlIn(namespace) {
  const { data } = await client.get(Secret, { namespace, name: 'coppice-operator-redis' });
  return atob(data?.REDIS_URL ?? '');
}

/** Sends one command to the bundled Valkey as the user of `url`, and gives the replies. */
function sendToValkey(url, ...command) {
  const { username, password } = new URL(url);
  const script = `
    const socket = net.connect(6379, '127.0.0.1');
    socket.write(process.argv[1]);
    socket.pipe(process.stdout);`;
  const lines = `AUTH ${username} ${password}\r\n${command.join(' ')}\r\nQUIT\r\n`;
  const container = ['-n', system, 'deploy/coppice-valkey', '-c', 'users-reloader'];
  return kubectl(['exec', ...container, '--', 'node', '-e', script, lines]);
}

async function add(parent, name) {
  assert.equal(await client.find(Namespace, { name }), undefined, `${name} exists already`);
  subnamespaces.push(name);
  await addSubnamespace(client, parent, name);
}

async function addAndReconcile(parent, namespace) {
  await add(parent, namespace);
  await applyBundle(client, { namespace, name: 'hello' });
  return reconciled(client, { namespace, name: 'hello' });
}

/** Runs `work` while subnamespaces with Bundles are being added, and waits for all of them. */
async function underLoad(prefix, work) {
  let done = false;
  async function load() {
    for (let n = 0; n < 3 || (!done && n < 100); n++) {
      await Promise.all([addAndReconcile('acme', `${prefix}-${n}`), sleep(loadGapMs)]);
    }
  }
  await Promise.all([load(), work().finally(() => (done = true))]);
}

async function assertNoRestarts() {
  const counts = (await allPods()).flatMap(({ metadata, status }) =>
    [...(status.initContainerStatuses ?? []), ...status.containerStatuses].map(
      ({ restartCount }) => [metadata.name, restartCount],
    ),
  );
  assert.equal(counts.length, 11);
  assert.deepEqual(
    counts.filter(([, count]) => count !== 0),
    [],
  );
}

const steps = {
  async 'a root that does not exist gets a clear message'() {
    await kubectl(['create', 'namespace', system]);
    await kubectl(['label', 'namespace', system, 'pod-security.kubernetes.io/enforce=restricted']);
    await assert.rejects(install(), /hierarchy.roots names "tenants", which does not exist/);
  },

  async 'helm install --wait brings the platform up, at the restricted security level'() {
    for (const name of created.slice(0, -1)) await kubectl(['create', 'namespace', name]);
    await install();
    assert.equal((await pods(system)).length, 7);
  },

  async 'the example operator is deployed'() {
    const dir = packageFile('apps/example-operator/deploy');
    const manifests = readdirSync(dir).map((file) => readFileSync(path.join(dir, file), 'utf8'));
    const input = manifests.join('\n---\n').replace(/image: coppice:\S+/, `image: ${image}`);
    await kubectl(['apply', '--server-side', '-f', '-'], input);
    await kubectl(['-n', 'bundles-system', 'rollout', 'status', 'deploy/bundles', '--timeout=3m']);
  },

  async 'a Bundle in a new nested subnamespace is reconciled and repaired, with no restart'() {
    await addAndReconcile('tenants', 'acme');
    const original = await addAndReconcile('acme', 'acme-dev');
    const repaired = await deleteAndAwaitRepair(client, original);
    assert.notEqual(repaired.metadata.uid, original.metadata.uid);
    await assertNoRestarts();
  },

  async 'the operator is refused a cluster-wide list and a read in kube-system'() {
    const get = (...args) => kubectl(['get', `--as=${operatorUser}`, ...args]);
    assert.match(await get('configmaps', '-n', 'acme-dev'), /hello/);
    await assert.rejects(get('bundles', '--all-namespaces'), /Forbidden/);
    await assert.rejects(get('configmap/kube-root-ca.crt', '-n', 'kube-system'), /Forbidden/);
  },

  ...gatewaySteps(target, add),

  async 'the CLI reaches Redis through the kubeconfig, and the doctor finds no fault'() {
    const queues = JSON.parse(await coppice('queues', '-o', 'json')).items;
    assert.equal(queues.find(({ name }) => name === 'bundles.bundle').workers, 2);
    assert.match(await coppice('doctor'), /^ok +Eviction/m);
  },

  async 'an upgrade that adds a root, under load, replaces no pod and no password'() {
    const [before, secret] = [uids(await allPods()), await passwords()];
    await underLoad('root', () => install(twoRoots));
    await add('partners', 'globex');
    assert.deepEqual(uids(await allPods()), before);
    assert.deepEqual(await passwords(), secret);
  },

  async "an operator namespace's Redis user comes and goes with an upgrade, which replaces no pod"() {
    const before = uids(await allPods());
    await install(twoRoots, '--set=scope.operatorNamespaces={bundles-system,more-operators}');
    const url = await until('the new URL', () => redisUrlIn('more-operators'));
    await until('the new user', async () => (await sendToValkey(url, 'PING')).includes('PONG'));
    const foreign = 'coppice:v1:operators:ns:bundles-system:queues';
    assert.match(await sendToValkey(url, 'DEL', foreign), /NOPERM/);

    await install(twoRoots);
    await until('the user to go', async () => /WRONGPASS/.test(await sendToValkey(url, 'PING')));
    await addAndReconcile('acme', 'acme-users');
    assert.deepEqual(uids(await allPods()), before);
    await assertNoRestarts();
  },

  // As a new image does, this replaces Valkey while the apps roll.
  async 'an upgrade that replaces every pod, under load, loses no work'() {
    const before = uids(await pods(system));
    const changes = ['apps', 'valkey'].map((part) => `--set=${part}.podAnnotations.round=two`);
    await underLoad('roll', () => install(twoRoots, ...changes));
    await until(
      'the new pods',
      async () => !uids(await pods(system)).some((u) => before.includes(u)),
    );
    await assertNoRestarts();
  },

  async 'work goes on after the Valkey pod is deleted'() {
    const secret = await passwords();
    await underLoad('wipe', async () => {
      await kubectl(['-n', system, 'delete', 'pod', '-l', 'app.kubernetes.io/name=coppice-valkey']);
      await kubectl(['-n', system, 'rollout', 'status', 'deploy/coppice-valkey', '--timeout=3m']);
    });
    await addAndReconcile('acme', 'acme-after');
    assert.deepEqual(await passwords(), secret);
    await assertNoRestarts();
  },

  async 'an upgrade moves everything to an external Redis with TLS'() {
    const [valkey] = await pods(system, 'app.kubernetes.io/name=coppice-valkey');
    for (const object of await ownRedis(valkey.spec.containers[0].image)) {
      await until(`a ${object.kind}`, () => client.apply(object));
    }
    await install(twoRoots, '--set=redis.existingSecret=my-redis,redis.tlsSecret=my-redis-ca');
    await until("the operators' new URL", async () =>
      (await redisUrlIn('bundles-system')).startsWith('rediss:'),
    );
    const operator = ['-n', 'bundles-system', 'deploy/bundles'];
    await kubectl(['patch', ...operator, '-p', JSON.stringify(operatorPatch)]);
    await kubectl(['rollout', 'status', ...operator, '--timeout=3m']);
    await addAndReconcile('acme', 'acme-external');
    assert.deepEqual(await pods(system, 'app.kubernetes.io/name=coppice-valkey'), []);
    assert.match(await coppice('doctor'), /^ok +Eviction/m);
  },

  async 'the hook of an interrupted helm uninstall cleans up, and gives up its rights'() {
    const name = { namespace: system, name: 'coppice-uninstall' };
    const interrupt = new AbortController();
    const uninstalling = helmUntil(interrupt.signal, 'uninstall', 'coppice', '-n', system);
    await until("the hook's Job", () => client.find(Job, name));
    interrupt.abort();
    await assert.rejects(uninstalling);

    await until('the Job to succeed', async () => (await client.get(Job, name)).status?.succeeded);
    assert.deepEqual((await client.list(RoleBinding, { namespace: 'acme-dev' })).items, []);
    const gone = async (kinds) =>
      (await kubectl(['get', kinds, name.name, '-n', system, '--ignore-not-found'])) === '';
    await until('its rights to go', () => gone('clusterrolebinding,clusterrole,rolebinding,role'));
    await client.patch(await client.get(Job, name), { spec: { ttlSecondsAfterFinished: 0 } });
    await until('the Job and its account to go', () => gone('job,serviceaccount'));
  },

  async 'helm uninstall leaves the data and the CRDs, and nothing that blocks a deletion'() {
    await helm('uninstall', 'coppice', '-n', system, '--wait');
    await client.get(ConfigMap, { namespace: 'acme-dev', name: 'hello' });
    await kubectl(['get', 'crd', 'operatorscopes.coppice.dev', 'subnamespaceanchors.hnc.x-k8s.io']);
    assert.deepEqual((await client.list(RoleBinding, { namespace: 'acme-dev' })).items, []);
    const cluster =
      'clusterrolebindings,mutatingwebhookconfigurations,validatingwebhookconfigurations,validatingadmissionpolicies,flowschemas';
    assert.equal(await kubectl(['get', cluster, '-l', 'app.kubernetes.io/part-of=coppice']), '');

    const all = [...subnamespaces, ...created];
    await kubectl(['delete', '--wait=false', '-f', packageFile('apps/example-operator/deploy')]);
    await kubectl(['delete', '--wait=false', '--ignore-not-found', 'namespace', ...all]);
    const left = async () =>
      (await client.list(Namespace)).items.filter(({ metadata }) => all.includes(metadata.name));
    await until('the namespaces to go', async () => (await left()).length === 0, {
      timeoutMs: 300_000,
    });
  },
};

await test('Coppice on real pods', async (t) => {
  const { items } = await client.list(Namespace);
  const taken = items.map(({ metadata }) => metadata.name).filter((name) => created.includes(name));
  assert.deepEqual(taken, [], 'the cluster must not have these namespaces: the test deletes them');

  // Each step builds on the one before, so the first failure ends the run and leaves the evidence.
  for (const [name, step] of Object.entries(steps)) {
    let passed = false;
    await t.test(name, () => step().then(() => (passed = true)));
    if (!passed) return console.error(await describe([system, 'bundles-system']));
  }
});
await client[Symbol.asyncDispose]();
