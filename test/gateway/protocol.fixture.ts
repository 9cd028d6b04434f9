import { on, EventEmitter } from 'node:events';
import { ConfigMap, crdOf, KubeClient, RoleBinding } from 'coppice/kube';
import { createLogger, Metrics } from 'coppice/telemetry';
import { OperatorScope } from 'coppice/tenancy';
import { findProgram, run, sharedControlPlane, tempDir, until } from 'coppice/testing';
import { expect, onTestFinished } from 'vitest';
import { startGateway } from '../../apps/gateway/src/index.ts';
import { callerOf } from './caller.fixture.ts';
import { sumOf } from './world.fixture.ts';

export const plane = await sharedControlPlane();
export const admin = plane.client;
export const maps = '/api/v1/configmaps?labelSelector=test';
export const configMap = (namespace, name, data = {}, metadata = {}) => ({
  ...ConfigMap,
  metadata: { namespace, name, labels: { test: name }, ...metadata },
  data,
});
export const filler = (namespace, name, bytes) =>
  configMap(namespace, name, { text: 'x'.repeat(bytes) });
export const createSecret = (send, namespace) =>
  send(`/api/v1/namespaces/${namespace}/secrets`, {
    method: 'POST',
    body: Buffer.from(JSON.stringify({ metadata: { generateName: 'written-' } })),
  });
export const names = ({ json }) => json.items.map(({ metadata }) => metadata.name);

/** Gives a function that writes a new OperatorScope's status, as the scope controller would. */
async function createOperatorScope(namespace, resources) {
  await admin.apply(crdOf(OperatorScope));
  const scope = await until('the CRD', () =>
    admin.create({
      ...OperatorScope,
      metadata: { namespace, name: 'operator' },
      spec: {
        serviceAccountName: 'operator',
        clusterRoles: ['admin'],
        namespaces: [namespace],
        resources,
      },
    }),
  );
  return (namespaces) => admin.patch(scope, { status: { namespaces } }, { subresource: 'status' });
}

/**
 * A gateway over namespaces `a` and `b`. Its account also has `role` in `c`. Each has one ConfigMap.
 * With `resources`, it follows an OperatorScope that names them.
 */
export async function setUp({ role = 'cluster-admin', clock, resources, ...options } = {}) {
  const stack = new AsyncDisposableStack();
  onTestFinished(() => stack.disposeAsync());
  const [a, b, c] = await Promise.all(
    ['a', 'b', 'c'].map((it) => plane.createNamespace(`gw-${it}`)),
  );
  const account = await plane.serviceAccount(a, 'operator');
  const client = stack.use(await KubeClient.connect({ kubeconfig: account.kubeconfig, env: {} }));
  async function grant(namespace) {
    await admin.create({
      ...RoleBinding,
      metadata: { namespace, name: 'operator' },
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: role },
      subjects: [{ kind: 'User', name: account.username }],
    });
    await until('the grant', () => client.list(ConfigMap, { namespace }));
  }
  for (const [name, namespace] of Object.entries({ c, b, a })) {
    await admin.create(configMap(namespace, name));
    await grant(namespace);
  }
  const changes = new EventEmitter();
  async function* givenScope({ signal }) {
    const later = on(changes, 'scope', { signal });
    yield [a, b];
    for await (const [namespaces] of later) yield namespaces;
  }
  const writeStatus = resources && (await createOperatorScope(a, resources));
  await writeStatus?.([a, b]);
  const scope = writeStatus ? { operatorScope: 'operator' } : givenScope;
  const telemetry = { metrics: new Metrics(), log: createLogger({ level: 'error' }), clock };
  stack.defer(() => gateway.stopped);
  const gateway = stack.use(await startGateway({ client, scope, telemetry, ...options }));
  const dir = stack.use(await tempDir()).path;
  const caller = stack.use(await callerOf(gateway, dir));
  const metric = async (series) => sumOf(await telemetry.metrics.text(), series);
  return {
    ...{ a, b, c, account, gateway, dir, grant, metric, ...caller },
    upstream: client,
    metrics: telemetry.metrics,
    kubectl: async (...args) =>
      run(await findProgram('kubectl'), args, {
        env: { KUBECONFIG: caller.kubeconfig, HOME: dir },
      }),
    async changeScope(tenants) {
      changes.emit('scope', new Map(Object.entries(tenants)));
      await new Promise(setImmediate);
    },
    async setScope(...namespaces) {
      changes.emit('scope', namespaces);
      await new Promise(setImmediate);
      if (!writeStatus) return;
      await writeStatus(namespaces);
      await expect
        .poll(async () => names(await caller.send('/api/v1/namespaces')))
        .toEqual(expect.arrayContaining(namespaces));
    },
  };
}
