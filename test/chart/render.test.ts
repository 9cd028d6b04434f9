import { readFileSync } from 'node:fs';
import { findProgram, run } from 'coppice/testing';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { policyNames } from '../../apps/cli/src/doctor/admission.ts';
import { packageFile, version } from '../../apps/cli/src/installation.ts';
import { operatorPods } from './operator-pods.fixture.ts';
import { chart, render, template } from './render.fixture.ts';

const ofKind = (objects, kind) => objects.filter((object) => object.kind === kind);
const ids = (objects) =>
  objects.map(({ kind, metadata }) => `${kind} ${metadata.namespace}/${metadata.name}`).sort();
const modes = ['manage', 'follow'];

test("the defaults pass helm lint, and the chart has the package's version", async () => {
  expect(await run(await findProgram('helm'), ['lint', '--strict', chart])).toContain('0 chart(s)');
  expect(parse(readFileSync(`${chart}/Chart.yaml`, 'utf8'))).toMatchObject({
    version,
    appVersion: version,
  });
});

test.each(modes)('%s mode renders the same twice, and nothing of the cluster’s', async (mode) => {
  const values = { hierarchy: { mode } };
  expect(await template(values, [])).toBe(await template(values, []));
  const objects = await render(values, []);
  for (const kind of ['Namespace', 'HNCConfiguration']) {
    expect(ofKind(objects, kind)).toEqual([]);
  }
  expect(ofKind(objects, 'Secret').filter((it) => it.data ?? it.stringData)).toEqual([]);
  expect(new Set(ids(objects)).size).toBe(objects.length);
  for (const { metadata } of ofKind(objects, 'CustomResourceDefinition')) {
    expect(metadata.annotations['helm.sh/resource-policy']).toBe('keep');
    expect(metadata.annotations['argocd.argoproj.io/sync-options']).toContain('Prune=false');
  }
});

test('follow mode has no ClusterRoleBinding, not even in a hook', async () => {
  expect(ofKind(await render({ hierarchy: { mode: 'follow' } }, []), 'ClusterRoleBinding')).toEqual(
    [],
  );
});

test.each(modes)('in %s mode the two groups under `render` split the whole', async (mode) => {
  const only = (groups) => render({ hierarchy: { mode }, render: groups });
  const [whole, cluster, namespaced] = await Promise.all(
    [{}, { namespaced: false }, { clusterScoped: false }].map(only),
  );
  expect(ids(cluster)).toEqual(ids(whole.filter(({ metadata }) => !metadata.namespace)));
  expect(ids(namespaced)).toEqual(ids(whole.filter(({ metadata }) => metadata.namespace)));
});

test('no change to roots, scope or health settings touches a Deployment', async () => {
  const changed = await render({
    hierarchy: { roots: ['one', 'two'], adopt: 'team-.*', maxDepth: 3 },
    scope: { operatorNamespaces: ['ops'], clusterRoles: ['view'], namespaces: ['shared'] },
    health: { minInterval: '5s', podCIDRs: ['10.244.0.0/16', 'fd00:10:244::/56'] },
  });
  expect(ofKind(changed, 'Deployment')).toHaveLength(4);
  expect(ofKind(changed, 'Deployment')).toEqual(ofKind(await render(), 'Deployment'));
});

test("of the containers in Valkey's pod, the server has no token and cannot write its users", async () => {
  const { spec } = ofKind(await render(), 'Deployment').find(
    ({ metadata }) => metadata.name === 'coppice-valkey',
  );
  const [server, reloader] = spec.template.spec.containers;
  expect(server.volumeMounts).toEqual([
    { name: 'config', mountPath: '/etc/valkey', readOnly: true },
  ]);
  expect(reloader.args).toContain(`--output=${server.command.at(-1)}`);
});

test("the users' reloader has limits even with the values of a chart that lacked it", async () => {
  const objects = await render({ valkey: { reloaderResources: null } });
  const containers = ofKind(objects, 'Deployment').flatMap(
    ({ spec }) => spec.template.spec.containers,
  );
  expect(containers.find(({ name }) => name === 'users-reloader').resources.limits).toBeDefined();
});

test('an external Redis takes the place of Valkey in every app', async () => {
  const objects = await render({ redis: { existingSecret: 'mine', tlsSecret: 'my-ca' } });
  expect(ids(objects).filter((id) => id.includes('valkey'))).toEqual([]);
  const pods = ofKind(objects, 'Deployment').map(({ spec }) => spec.template.spec);
  expect(pods).toHaveLength(3);
  for (const { containers, volumes } of pods) {
    const url = containers[0].env.find(({ name }) => name === 'REDIS_URL');
    expect(url.valueFrom.secretKeyRef).toEqual({ name: 'mine', key: 'platform-url' });
    expect(containers[0].volumeMounts[0].mountPath).toBe('/etc/coppice/redis-tls');
    expect(volumes[0].secret.secretName).toBe('my-ca');
  }
});

test("with cert-manager, the watcher mounts the certificate that the webhook's CA comes from", async () => {
  const objects = await render({ webhook: { certManager: { enabled: true } } });
  const named = (kind) =>
    ofKind(objects, kind).find(({ metadata }) => metadata.name === 'coppice-hierarchy-watcher');
  const { containers, volumes } = named('Deployment').spec.template.spec;
  expect(volumes[0].secret.secretName).toBe(named('Certificate').spec.secretName);
  expect(containers[0].env).toContainEqual({
    name: 'WEBHOOK_CERT_DIR',
    value: containers[0].volumeMounts[0].mountPath,
  });
  const [{ metadata }] = ofKind(objects, 'ValidatingWebhookConfiguration');
  expect(metadata.annotations['cert-manager.io/inject-ca-from']).toBe(
    'coppice-system/coppice-hierarchy-watcher',
  );
});

test('the monitoring objects contain the plain files, and select every app and operator', async () => {
  const on = { enabled: true };
  const objects = await render({
    monitoring: {
      ...{ serviceMonitor: on, podMonitor: on, dashboard: on, labels: { release: 'ours' } },
      prometheusRule: { ...on, repositoryUrl: 'https://git.example.com/coppice/' },
    },
  });
  const file = (name) => readFileSync(`${chart}/files/${name}`, 'utf8');
  const [alerts, records] = parse(file('alerts.yaml')).groups;
  const rules = alerts.rules.map((rule) => ({
    ...rule,
    labels: { ...rule.labels, namespace: 'coppice-system' },
    annotations: {
      ...rule.annotations,
      runbook_url: `https://git.example.com/coppice/${rule.annotations.runbook}`,
    },
  }));
  expect(ofKind(objects, 'PrometheusRule')).toMatchObject([
    { metadata: { labels: { release: 'ours' } }, spec: { groups: [{ rules }, records] } },
  ]);
  const [{ spec: operators }] = ofKind(objects, 'PodMonitor');
  for (const { metadata, spec } of operatorPods) {
    expect(Object.keys(metadata.labels)).toContain(operators.selector.matchExpressions[0].key);
    expect(Object.keys(metadata.labels)).toContain(operators.podTargetLabels[0]);
    expect(spec.containers[0].ports[0].name).toBe(operators.podMetricsEndpoints[0].port);
  }
  expect(operators.namespaceSelector.matchNames).toEqual(['bundles-system']);
  const dashboard = objects.find(({ metadata }) => metadata.labels.grafana_dashboard === '1');
  expect(dashboard.data['coppice.json']).toBe(file('dashboard.json'));
  const [{ spec }] = ofKind(objects, 'ServiceMonitor');
  const scraped = ofKind(objects, 'Service').filter((service) =>
    service.spec.ports.some(({ name }) => name === spec.endpoints[0].port),
  );
  expect(scraped).toMatchObject(Array(3).fill({ metadata: { labels: spec.selector.matchLabels } }));
});

test('each alert has a runbook entry and a promtool test', () => {
  const read = (file) => readFileSync(packageFile(file), 'utf8');
  const [{ rules }] = parse(read('deploy/chart/files/alerts.yaml')).groups;
  expect(rules.length).toBeGreaterThan(0);
  for (const { alert, annotations } of rules) {
    expect(annotations.runbook).toBe(`docs/operations.md#${alert.toLowerCase()}`);
    expect(read('docs/operations.md')).toContain(`\n### ${alert}\n`);
    expect(read('test/alerts/rules.yaml')).toContain(`alertname="${alert}"`);
  }
});

test('no pod need name a user, for a cluster that assigns them', async () => {
  expect(await template({ valkey: { runAsUser: null } }, [])).not.toContain('runAsUser');
});

test.each(modes)('the doctor knows the admission policies of %s mode', async (mode) => {
  const policies = ofKind(await render({ hierarchy: { mode } }), 'ValidatingAdmissionPolicy');
  expect(policies.map(({ metadata }) => metadata.name).sort()).toEqual(
    policyNames[mode].toSorted(),
  );
});

test('an override changes one app alone', async () => {
  const objects = await render({ apps: { overrides: { 'health-observer': { replicas: 5 } } } });
  const replicas = ofKind(objects, 'Deployment').map((d) => [d.metadata.name, d.spec.replicas]);
  expect(Object.fromEntries(replicas)).toEqual({
    'coppice-health-observer': 5,
    'coppice-hierarchy-watcher': 2,
    'coppice-scope-controller': 2,
    'coppice-valkey': 1,
  });
});

const valkeyLimit = (memory) => ({ valkey: { resources: { limits: { memory } } } });

test.each(['385Mi', '1.5Gi', '1e9', '1Ti', 1e9, null])(
  "%j will do as Valkey's memory limit",
  async (memory) => {
    await expect(template(valkeyLimit(memory))).resolves.toBeDefined();
  },
);

test.each([
  [{ hierarchy: { mode: 'lead' } }, /hierarchy.mode/],
  [{ hierarchy: { root: ['tenants'] } }, /hierarchy.*root/],
  [{ hierarchy: { roots: ['Tenants'] } }, /hierarchy.roots/],
  [{ hierarchy: { roots: ['coppice-system'] } }, /hierarchy.roots.* "coppice-system"/],
  [{ scope: { resources: [{ group: 'apps' }] } }, /scope.resources.*resource/],
  [{ health: { minInterval: 'soon' } }, /health.minInterval/],
  [{ health: { minInterval: '0s' } }, /health.minInterval/],
  [{ health: { podCIDRs: ['10.0.0/9'] } }, /health.podCIDRs/],
  [{ health: { podCIDRs: ['fd00::/129'] } }, /health.podCIDRs/],
  [{ hierarchy: { adopt: 'team-(' } }, /hierarchy.adopt/],
  [{ hierarchy: { managedLabels: ['*'] } }, /hierarchy.managedLabels/],
  [{ apps: { replicas: -1 } }, /apps.replicas/],
  [{ apps: { resources: { limit: { memory: '1Gi' } } } }, /apps.resources.*limit/],
  [{ monitoring: { dashboard: true } }, /monitoring.dashboard/],
  [{ valkey: { maxMemory: '1gb' } }, /valkey.maxMemory \(1gb\).*512Mi/],
  [valkeyLimit('0.375Gi'), /valkey.maxMemory/],
  [valkeyLimit('400M'), /valkey.maxMemory/],
  [valkeyLimit(400_000_000), /valkey.maxMemory/],
])('%j is refused by name', async (values, message) => {
  await expect(template(values)).rejects.toThrow(message);
});
