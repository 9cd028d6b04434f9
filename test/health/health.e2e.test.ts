import { createServer as createTlsServer } from 'node:https';
import { issueCertificate } from '#base';
import { ClusterRole, Event, KubeClient, Pod, RoleBinding, Secret } from 'coppice/kube';
import { connectRedis } from 'coppice/redis';
import { HealthCheck } from 'coppice/sources';
import { SubnamespaceAnchor } from 'coppice/tenancy';
import { until } from 'coppice/testing';
import { redisQueues } from 'coppice/workqueue';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { startSandbox } from '../../apps/cli/src/sandbox/index.ts';
import { addPod, addService, checkOf, samples, startTarget, sum } from './target.fixture.ts';

const app = 'health-observer';
const user = 'system:serviceaccount:coppice-system:coppice-health-observer';
const quick = { interval: '200ms', timeout: '30s', failureThreshold: 1 };
const fields = { status: '.status', leader: '.leader' };
let sandbox, client;

beforeAll(async () => {
  sandbox = await startSandbox({
    replicas: 2,
    env: { LOG_LEVEL: 'debug' },
    apps: ['hierarchy-watcher', app],
    values: { health: { minInterval: '100ms', maxChecksPerTenant: 10 } },
  });
  client = sandbox.plane.client;
});
afterAll(() => sandbox?.[Symbol.asyncDispose]());

async function addNamespace(name, parent = 'tenants') {
  const metadata = { namespace: parent, name };
  await until('the anchor', () => client.apply({ ...SubnamespaceAnchor, metadata }));
  const isOk = async () => (await client.get(SubnamespaceAnchor, metadata)).status?.status === 'Ok';
  await until(`the namespace ${name}`, isOk);
}

/** What the observer logged about a namespace, or as trouble, and what it asked of the API server there. */
async function storyOf(namespace) {
  const lines = sandbox.logs(app).split('\n');
  const logged = lines.filter((it) => it.includes(namespace) || /"level":"(warn|error)"/.test(it));
  const asked = (await sandbox.plane.auditEvents({ user }))
    .filter(({ objectRef }) => objectRef?.namespace === namespace)
    .map((it) => [it.requestReceivedTimestamp, it.verb, it.requestURI, it.responseStatus?.code]);
  return [...logged.slice(-100), ...asked.slice(-100).map((it) => it.join(' '))].join('\n');
}

/** A tenant with a Service `search`, whose one Pod is a server of the test's. */
async function setUp(
  { expect, onTestFinished, onTestFailed },
  namespace,
  { server, pod, service } = {},
) {
  const target = await startTarget(server);
  const name = { namespace, name: 'search' };
  onTestFinished(async () => {
    await client.request({
      method: 'DELETE',
      path: `/apis/coppice.dev/v1alpha1/namespaces/${namespace}/healthchecks`,
    });
    target.close();
  });
  onTestFailed(async () =>
    console.error(`${target.requests.length} probes came.\n${await storyOf(namespace)}`),
  );
  await addNamespace(namespace);
  await addPod(client, name, pod?.(target));
  await addService(client, name, target.port, service);
  const read = (check = 'search') => client.get(HealthCheck, { namespace, name: check });
  return {
    target,
    name,
    read,
    apply: (spec, check = 'search') =>
      client.apply(
        checkOf(
          { namespace, name: check },
          { service: { name: 'search', port: 80 }, ...quick, ...spec },
        ),
      ),
    status: async (check) => {
      const { conditions, ...status } = (await read(check)).status ?? {};
      return { ...status, reason: conditions?.[0].reason, message: conditions?.[0].message };
    },
    events: async () =>
      (await client.list(Event, { namespace })).items
        .filter((it) => it.involvedObject.kind === 'HealthCheck')
        .map((it) => `${it.reason} ×${it.count}: ${it.message}`)
        .sort(),
    async moreProbes(count) {
      const wanted = target.requests.length + count;
      await expect.poll(() => target.requests.length).toBeGreaterThanOrEqual(wanted);
    },
  };
}

const writesIn = async (namespace) =>
  (await sandbox.plane.auditEvents({ user })).filter(
    ({ verb, objectRef }) =>
      objectRef?.namespace === namespace && !['get', 'list', 'watch'].includes(verb),
  );

describe.concurrent('a HealthCheck', () => {
  test('has its status written, and an Event sent, once for each change', async (t) => {
    const { expect } = t;
    const { target, apply, status, events, moreProbes } = await setUp(t, 'changes');
    await apply({ http: { path: '/health?full=1', fields } });
    await expect.poll(() => status()).toMatchObject({ health: 'Healthy', observed: target.body });
    expect(target.requests[0]).toMatchObject({
      url: '/health?full=1',
      headers: { host: 'search.changes.svc:80' },
    });

    target.body = { ...target.body, unpicked: 1 };
    await apply({ http: { path: '/other', fields } });
    await moreProbes(3);
    target.body = { status: 'green', leader: 'node-2' };
    await expect.poll(() => status()).toMatchObject({ observed: { leader: 'node-2' } });
    target.answer = (response) => response.writeHead(503).end();
    await expect
      .poll(() => status())
      .toEqual({ health: 'Unhealthy', reason: 'ProbeFailed', message: 'HTTP 503' });
    target.answer = (response) => response.writeHead(500).end();
    await moreProbes(3);
    await expect
      .poll(events)
      .toEqual([
        'FieldChanged ×1: leader: "node-1" to "node-2"',
        'Healthy ×1: the probe succeeds',
        'Unhealthy ×1: HTTP 503',
      ]);
    const writes = (await writesIn('changes')).filter((it) => it.responseStatus.code === 200);
    expect(writes.filter((it) => it.objectRef.subresource === 'status')).toHaveLength(3);
  });

  test('rides out fewer failures than its threshold', async (t) => {
    const { target, apply, status, read, moreProbes } = await setUp(t, 'flapping');
    await apply({ failureThreshold: 3, interval: '400ms' });
    await t.expect.poll(() => status()).toMatchObject({ health: 'Healthy' });
    const before = await read();
    target.answer = (response) => response.writeHead(target.requests.length % 3 ? 500 : 200).end();
    await moreProbes(8);
    t.expect(await read()).toEqual(before);
  });

  test('connects over TCP, to a named port', async (t) => {
    const ports = (containerPort) => [{ name: 'data', containerPort }];
    const { target, apply, status } = await setUp(t, 'tcp', {
      pod: ({ port }) => ({
        spec: { containers: [{ name: 'a', image: 'a', ports: ports(port) }] },
      }),
      service: { ports: [{ port: 80, targetPort: 'data' }] },
    });
    await apply({ tcp: {} });
    await t.expect.poll(() => status()).toMatchObject({ health: 'Healthy' });
    t.expect(target.requests).toEqual([]);
    await client.delete({
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { namespace: 'tcp', name: 'search' },
    });
    await t.expect.poll(() => status()).toMatchObject({ health: 'Unhealthy' });
  });

  test("verifies HTTPS, and presents a Secret's credentials", async (t) => {
    const { expect } = t;
    const pair = await issueCertificate(['search.tls.svc'], 3_600_000);
    const { target, apply, status } = await setUp(t, 'tls', { server: createTlsServer(pair) });
    const message = (check) => async () => (await status(check)).message;
    const secret = (stringData) =>
      client.apply({ ...Secret, metadata: { namespace: 'tls', name: 'login' }, stringData });
    const http = { scheme: 'HTTPS', secretName: 'login', fields };
    await apply({ http: { scheme: 'HTTPS' } }, 'untrusted');
    await apply({ http });
    await expect.poll(message('untrusted')).toMatch(/self.signed|unable to verify/);
    await expect.poll(message()).toBe('there is no Secret "login"');
    expect(target.requests).toEqual([]);

    await secret({ 'ca.crt': pair.cert, username: 'ann', password: 'pw' });
    await expect.poll(() => status()).toMatchObject({ health: 'Healthy', observed: target.body });
    expect(target.requests[0].headers.authorization).toBe(`Basic ${btoa('ann:pw')}`);
    await apply({ http: { ...http, serverName: 'other.example' } }, 'misnamed');
    await expect.poll(message('misnamed')).toContain('does not match');

    await secret({ 'ca.crt': pair.cert, token: 'rotated\n' });
    target.answer = (response) =>
      response
        .writeHead(response.req.headers.authorization === 'Bearer rotated' ? 200 : 401)
        .end('{}');
    await expect.poll(() => target.requests.at(-1).headers.authorization).toBe('Bearer rotated');
    expect(sandbox.logs(app)).not.toContain('rotated');
  });

  const onHost = () => ({ spec: { hostNetwork: true } });
  const external = { type: 'ExternalName', externalName: 'localhost' };
  test.for([
    ['host-network', { pod: onHost }, 'selects no running Pod'],
    ['ended-pod', { pod: () => ({ status: { phase: 'Succeeded' } }) }, 'selects no running Pod'],
    ['unselected', { service: { selector: { app: 'search', a: 'b' } } }, 'selects no running Pod'],
    ['no-selector', { service: { selector: undefined } }, 'has no selector'],
    ['external-name', { service: external }, 'is an ExternalName'],
  ])('dials nothing in the case %s', async ([namespace, options, why], t) => {
    const { target, apply, status } = await setUp(t, namespace, options);
    await apply({});
    await t.expect.poll(async () => (await status()).message).toContain(why);
    t.expect(target.requests).toEqual([]);
  });

  test("reaches neither another namespace's Pod nor its Secret", async (t) => {
    const { target } = await setUp(t, 'neighbour');
    const stringData = { token: 'theirs' };
    await client.create({
      ...Secret,
      metadata: { namespace: 'neighbour', name: 'key' },
      stringData,
    });
    await addNamespace('nosy');
    const [pod, secret] = ['search', 'secret'].map((name) => ({ namespace: 'nosy', name }));
    await addService(client, pod, target.port);
    await client.create(checkOf(pod, quick));
    await client.create(checkOf(secret, { ...quick, http: { scheme: 'HTTP', secretName: 'key' } }));
    const message = (name) => async () =>
      (await client.get(HealthCheck, name)).status?.conditions[0].message;
    await t.expect.poll(message(pod)).toContain('selects no running Pod');
    await t.expect.poll(message(secret)).toBe('there is no Secret "key"');
    t.expect(target.requests).toEqual([]);
    for (const name of [pod, secret]) await client.delete(checkOf(name));
  });

  test('fails, saying why, on an answer that it will not take', async (t) => {
    const { target, apply, status } = await setUp(t, 'answers');
    const answers = {
      redirect: [
        (r) => r.writeHead(302, { location: '/moved' }).end(),
        'redirects are not followed',
      ],
      huge: [(r) => r.end(' '.repeat(300_000)), 'the answer is over 256 KiB'],
      long: [(r) => r.end(JSON.stringify({ leader: 'x'.repeat(257) })), 'longer than 256'],
      html: [(r) => r.end('<html>'), 'the answer is not JSON'],
      garbage: [(r) => r.socket.end('nonsense'), 'Parse Error'],
      silent: [() => {}, 'no answer within 300 ms', '300ms'],
      endless: [(r) => r.write('{'), 'no answer within 300 ms', '300ms'],
    };
    target.answer = (response) => answers[response.req.url.slice(1)]?.[0](response);
    for (const [name, [, why, timeout = '30s']] of Object.entries(answers)) {
      await apply({ http: { path: `/${name}`, fields }, timeout, interval: '1h' }, name);
      await t.expect.poll(async () => (await status(name)).message).toContain(why);
    }
    t.expect(target.requests.map(({ url }) => url)).not.toContain('/moved');
  });

  test('is postponed, and stays Healthy, while its tenant has too much to parse', async (t) => {
    const { target, apply, status, events, moreProbes } = await setUp(t, 'wordy');
    target.body = { ...target.body, padding: ' '.repeat(250_000) };
    const names = [...'abcdefgh'];
    for (const name of names) await apply({ http: { fields }, interval: '100ms' }, name);
    for (const name of names) await t.expect.poll(() => status(name)).toHaveProperty('observed');
    const inconclusive = async () =>
      sum(await samples(sandbox, app, 'coppice_observer_probes_total', 'inconclusive'));
    await t.expect.poll(inconclusive).toBeGreaterThan((await inconclusive()) + 50);
    await moreProbes(8);
    t.expect((await events()).filter((it) => !it.startsWith('Healthy ×1'))).toEqual([]);
  });

  test('is refused by the API server if it is malformed', async ({ expect }) => {
    const refusal = (spec) =>
      client.create(checkOf({ namespace: 'tenants', name: 'bad' }, spec), { dryRun: true });
    const many = Object.fromEntries(Array.from({ length: 17 }, (_, i) => [`f${i}`, '.a']));
    for (const [spec, why] of [
      [{ tcp: {}, http: {} }, 'exactly one of http and tcp'],
      [{ interval: '10' }, 'spec.interval'],
      [{ http: { path: '/a b' } }, 'spec.http.path'],
      [{ http: { secretName: 'other/key' } }, 'spec.http.secretName'],
      [{ http: { secretName: 'key' } }, 'with secretName, set scheme'],
      [{ http: { fields: { a: '.a[?(@.b)]' } } }, 'spec.http.fields.a'],
      [{ http: { fields: { 'a b': '.a' } } }, 'a name is a letter'],
      [{ http: { fields: many } }, 'at most 16'],
    ]) {
      await expect(refusal(spec)).rejects.toThrow(why);
    }
  });

  test("must keep to the minimum interval, and to its whole tenant's quota", async (t) => {
    const { expect } = t;
    const { apply, status, read } = await setUp(t, 'quota');
    await apply({ interval: '50ms' }, 'a0');
    await expect
      .poll(() => status('a0'))
      .toMatchObject({ health: 'Unknown', reason: 'IntervalTooShort' });
    for (let i = 0; i < 10; i++) await apply({ interval: '1h' }, `a${i}`);
    await expect.poll(() => status('a0')).toMatchObject({ health: 'Healthy' });

    await addNamespace('quotas-child', 'quota');
    const extra = await client.create(checkOf({ namespace: 'quotas-child', name: 'z' }, quick));
    const reason = async () =>
      (await client.get(HealthCheck, extra.metadata)).status?.conditions[0].reason;
    await expect.poll(reason).toBe('TooManyChecks');
    await client.delete(await read('a1'));
    await expect.poll(reason).toBe('ProbeFailed');
    await client.delete(extra);
  });

  test("can be written by a namespace admin, who can forge neither its status nor a Pod's", async (t) => {
    const { name, status } = await setUp(t, 'admins');
    const { kubeconfig } = await sandbox.plane.serviceAccount('admins', 'ann');
    await client.create({
      ...RoleBinding,
      metadata: { namespace: 'admins', name: 'ann' },
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'admin' },
      subjects: [{ kind: 'ServiceAccount', namespace: 'admins', name: 'ann' }],
    });
    await using ann = await KubeClient.connect({ kubeconfig, env: {} });
    const check = await until('the binding', () => ann.create(checkOf(name, quick)));
    await t.expect.poll(() => status()).toMatchObject({ health: 'Healthy' });
    const forged = ann.patch(check, { status: { health: 'Unknown' } }, { subresource: 'status' });
    await t.expect(forged).rejects.toThrow('403');
    const [pod] = (await ann.list(Pod, { namespace: 'admins' })).items;
    const addressed = ann.patch(pod, { status: { podIP: '127.0.0.1' } }, { subresource: 'status' });
    await t.expect(addressed).rejects.toThrow('403');
  });

  test('is the only cause for a watch of Pods and Services', async (t) => {
    const { expect } = t;
    const { apply, status } = await setUp(t, 'watched');
    const open = async () => {
      const watches = (await sandbox.plane.auditEvents({ user })).filter(
        ({ verb, objectRef }) => verb === 'watch' && objectRef.namespace === 'watched',
      );
      const ended = watches.filter((it) => it.stage === 'ResponseComplete').map((it) => it.auditID);
      const live = watches.filter((it) => !ended.includes(it.auditID));
      return [...new Set(live.map((it) => it.objectRef.resource))].sort();
    };
    await expect.poll(open).toEqual(['healthchecks']);
    const check = await apply({});
    await expect.poll(() => status()).toMatchObject({ health: 'Healthy' });
    await expect.poll(open).toEqual(['healthchecks', 'pods', 'services']);
    await client.delete(check);
    await expect.poll(open).toEqual(['healthchecks']);
  });
});

describe('the health observer', () => {
  const reconciles = async () =>
    sum(await samples(sandbox, app, 'controller_runtime_reconcile_total'));

  test('makes no write and no reconcile for 1,000 unchanged probes', async (t) => {
    const { expect } = t;
    const { apply, status, events, moreProbes } = await setUp(t, 'steady');
    const names = [...'abcdefghij'];
    for (const name of names) await apply({ http: { fields }, interval: '100ms' }, name);
    for (const name of names) await expect.poll(() => status(name)).toHaveProperty('observed');
    await expect.poll(events).toHaveLength(10);
    await moreProbes(100);
    const before = [await reconciles(), (await writesIn('steady')).length];
    await moreProbes(1_000);
    expect([await reconciles(), (await writesIn('steady')).length]).toEqual(before);
    expect(Math.min(...before)).toBeGreaterThanOrEqual(10);

    const healthy = 'tenant="steady",health="Healthy"';
    await expect.poll(() => samples(sandbox, app, 'coppice_health_checks', healthy)).toEqual([10]);
  });

  test("exports every operator's queue, from one replica", async ({ expect }) => {
    await using redis = connectRedis(sandbox.redisUrls.operator);
    await using queues = redisQueues(redis);
    const queue = queues.queue('backups.backup');
    for (const key of ['a/1', 'a/2', 'b/1']) queue.add(key);
    await expect
      .poll(() => samples(sandbox, app, 'workqueue_depth', 'backups.backup'))
      .toEqual([3]);
  });

  test('still reports limits, and no false failure, while it may not list Pods', async (t) => {
    const { expect } = t;
    const { target, apply, status } = await setUp(t, 'forbidden');
    const role = await client.get(ClusterRole, { name: 'coppice-health-observer' });
    const rules = role.rules.map((rule) => ({
      ...rule,
      resources: rule.resources.filter((resource) => resource !== 'pods'),
    }));
    const inconclusive = async () =>
      sum(await samples(sandbox, app, 'coppice_observer_probes_total', 'inconclusive'));
    await client.patch(role, { rules });
    try {
      const canList = ['auth', 'can-i', 'list', 'pods', '-n', 'forbidden', `--as=${user}`];
      await expect.poll(() => sandbox.plane.kubectl(canList).catch(() => 'no')).toBe('no');
      const before = await inconclusive();
      await apply({});
      await apply({ interval: '50ms' }, 'hasty');
      await expect.poll(() => status('hasty')).toMatchObject({ reason: 'IntervalTooShort' });
      await expect.poll(inconclusive).toBeGreaterThan(before + 5);
      expect([(await status()).health, target.requests]).toEqual([undefined, []]);
    } finally {
      await client.patch(role, { rules: role.rules });
    }
    await expect.poll(() => status()).toMatchObject({ health: 'Healthy' });
  });

  test('follows its limits with no restart', async (t) => {
    const { apply, status, moreProbes } = await setUp(t, 'limits');
    await apply({});
    await t.expect.poll(() => status()).toMatchObject({ health: 'Healthy' });
    const health = { minInterval: '1s', concurrency: 7, podCIDRs: ['127.0.0.1/32'] };
    await sandbox.upgrade({ health });
    await t.expect
      .poll(() => status())
      .toMatchObject({ health: 'Unknown', reason: 'IntervalTooShort' });
    await apply({ interval: '1s' });
    await t.expect.poll(() => status()).toMatchObject({ health: 'Healthy' });
    await moreProbes(1);
    const pod = {
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { namespace: 'limits', name: 'search' },
    };
    const forged = { podIP: '127.0.0.2', podIPs: [{ ip: '127.0.0.2' }] };
    await client.patch(pod, { status: forged }, { subresource: 'status' });
    await t.expect.poll(async () => (await status()).message).toContain('health.podCIDRs');
  });

  test('reports no false change when Redis and every replica are lost together', async (t) => {
    const { target, apply, status, read, moreProbes } = await setUp(t, 'survivor');
    await apply({ http: { fields }, interval: '1s' });
    await t.expect.poll(() => status()).toMatchObject({ health: 'Healthy' });
    const before = await read();
    await sandbox.stopApp(app, 'SIGKILL');
    await sandbox.valkey.stop();
    await sandbox.valkey.start();
    await sandbox.startApp(app);
    await moreProbes(2);
    t.expect(await read()).toEqual(before);
    target.body = { leader: 'node-2' };
    await t.expect.poll(async () => (await status()).observed).toEqual({ leader: 'node-2' });
  });
});
