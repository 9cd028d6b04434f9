import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { CronJob, Event, RoleBinding, Secret, StatefulSet } from 'coppice/kube';
import { freePort, startControlPlane, until } from 'coppice/testing';
import { expect, test } from 'vitest';
import { renderManifests } from '../../../apps/cli/src/author/render/index.ts';

/** The outside system. */
async function startRegistry() {
  const registry = { known: new Set(), leader: 'node-0' };
  const server = createServer(({ method, url }, response) => {
    if (method === 'PUT') registry.known.add(url);
    if (method === 'DELETE') registry.known.delete(url);
    response.end(JSON.stringify({ leader: registry.leader }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  process.env.REGISTRY_URL = `http://127.0.0.1:${server.address().port}`;
  return Object.assign(registry, { [Symbol.dispose]: () => server.close().closeAllConnections() });
}

test('a Database goes from v1alpha1 to its finalizer, with only the rendered rights', async () => {
  using registry = await startRegistry();
  const { access, createOperator, ...kinds } = await import('./operator.ts');
  const { Database, DatabaseAlpha, DatabaseClass } = kinds;
  await using plane = await startControlPlane();
  const { client } = plane;
  const webhookPort = await freePort();
  const code = { access, kinds: Object.values(kinds), crds: [] };
  const manifests = renderManifests(code, { localWebhookPort: webhookPort });
  for (const object of manifests.objects)
    if (!['OperatorScope', 'Deployment'].includes(object.kind)) await client.apply(object);

  // What the scope controller would grant.
  const namespace = await plane.createNamespace();
  await client.create({
    ...RoleBinding,
    metadata: { namespace, name: 'db' },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'db' },
    subjects: [{ kind: 'ServiceAccount', namespace: manifests.namespace, name: 'db' }],
  });
  const env = {
    KUBECONFIG: (await plane.serviceAccount(manifests.namespace, 'db')).kubeconfig,
    WEBHOOK_ADDRESS: `127.0.0.1:${webhookPort}`,
    METRICS_ADDRESS: '127.0.0.1:0',
    LOG_LEVEL: 'silent',
  };
  await using running = await createOperator({ scope: [namespace], env }).start();

  const key = { namespace, name: 'a' };
  const find = (kind, name) => client.find(kind, { namespace, name });
  const status = async () => (await client.get(Database, key)).status;
  const reason = (wanted) =>
    expect.poll(async () => (await status())?.conditions?.[0]?.reason).toBe(wanted);
  const spec = { size: 3, licenseSecretName: 'license', backup: { enabled: true } };
  await until('the webhooks', () => client.create({ ...DatabaseAlpha, metadata: key, spec }));
  await reason('WaitingForDatabaseClass');
  const metadata = { name: 'standard' };
  const dbClass = await client.create({ ...DatabaseClass, metadata, spec: { image: 'pg:17' } });
  await reason('WaitingForSecret');
  const license = await client.create({ ...Secret, metadata: { namespace, name: 'license' } });
  await reason('WaitingForStatefulSet');
  const password = (await find(Secret, 'a-password')).data;
  expect(await find(CronJob, 'a-backup')).toBeUndefined();

  // No pod runs here, so the test plays the StatefulSet's controller.
  async function rollOut() {
    const set = await find(StatefulSet, 'a');
    const status = { replicas: 3, readyReplicas: 3, observedGeneration: set.metadata.generation };
    await client.patch(set, { status }, { subresource: 'status' });
    await reason('Running');
  }
  await rollOut();
  expect(await find(CronJob, 'a-backup')).toBeDefined();

  const renewed = await client.patch(license, { stringData: { key: 'renewed' } });
  await client.patch(dbClass, { spec: { image: 'pg:18' } });
  await expect
    .poll(async () => (await find(StatefulSet, 'a')).spec.template)
    .toMatchObject({
      metadata: { annotations: { 'db.example.com/license': renewed.metadata.resourceVersion } },
      spec: { containers: [{ image: 'pg:18' }] },
    });
  await reason('WaitingForStatefulSet');
  expect(await find(CronJob, 'a-backup')).toBeDefined();
  await rollOut();

  const db = await client.get(Database, key);
  await expect(client.patch(db, { spec: { replicas: 5 } })).rejects.toThrow('allows 3 replicas');
  await expect(client.patch(db, { spec: { replicas: 2 } })).rejects.toThrow('must be odd');
  await client.patch(db, { spec: { backup: { enabled: false } } });
  await expect.poll(() => find(CronJob, 'a-backup')).toBeUndefined();
  registry.leader = 'node-2';
  await expect.poll(status).toMatchObject({ leader: 'node-2', readyReplicas: 3 });

  expect((await find(Secret, 'a-password')).data).toEqual(password);
  const events = async () => (await client.list(Event, { namespace })).items;
  await expect
    .poll(events)
    .toContainEqual(expect.objectContaining({ reason: 'PasswordGenerated' }));
  const metrics = await (await fetch(`http://127.0.0.1:${running.metricsPort}/metrics`)).text();
  expect(metrics).toContain(`db_passwords_generated_total{tenant="${namespace}"} 1`);

  expect(registry.known.size).toBe(1);
  await client.delete(db);
  await expect.poll(() => client.find(Database, key)).toBeUndefined();
  expect(registry.known.size).toBe(0);
});

test('the operator is at most 130 lines beside its kinds and imports, and has no cast', () => {
  const lines = ['main', 'operator', 'reconcile', 'registry']
    .flatMap((name) =>
      readFileSync(`${import.meta.dirname}/${name}.ts`, 'utf8')
        .trim()
        .split('\n'),
    )
    .filter((line) => !line.startsWith('import '));
  expect(lines.length).toBeLessThanOrEqual(130);
  expect(lines.filter((line) => / as /.test(line))).toEqual([]);
});
