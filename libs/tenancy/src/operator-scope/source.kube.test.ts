import { crdOf, KubeClient } from 'coppice/kube';
import { openScope } from 'coppice/sources';
import { createLogger, createTelemetry } from 'coppice/telemetry';
import { sharedControlPlane, until } from 'coppice/testing';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { OperatorScope } from './kind.ts';
import { operatorScope } from './source.ts';

const plane = await sharedControlPlane();
const admin = plane.client;
const spec = { serviceAccountName: 'mine', clusterRoles: ['role'] };
const create = (namespace, name, change = {}) =>
  admin.create({
    apiVersion: OperatorScope.apiVersion,
    kind: OperatorScope.kind,
    metadata: { namespace, name },
    spec: { ...spec, ...change },
  });
const setStatus = (scope, status) => admin.patch(scope, { status }, { subresource: 'status' });

beforeAll(async () => {
  await admin.apply(crdOf(OperatorScope));
  await until('the CRD', () => admin.list(OperatorScope));
});

test('the scope is unknown until its own OperatorScope has a list, and outlasts the object', async () => {
  const namespace = await plane.createNamespace('source');
  const { kubeconfig } = await plane.serviceAccount(namespace, 'mine');
  await using client = await KubeClient.connect({ kubeconfig, env: {} });
  let logged = '';
  const log = createLogger({ destination: { write: (line) => (logged += line) } });
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const context = {
    client,
    namespace,
    env: {},
    telemetry: createTelemetry({ log }),
    signal: stop.signal,
  };
  const seen: object[] = [];
  const following = (async () => {
    for await (const scope of openScope(operatorScope('mine'), context))
      seen.push(Object.fromEntries(scope));
  })();

  await expect.poll(() => logged).toContain('forbidden');
  const where = ['mine', '--namespace', namespace];
  await plane.kubectl([
    'create',
    'role',
    ...where,
    '--verb=list,watch',
    '--resource=operatorscopes.coppice.dev',
    '--resource-name=mine',
  ]);
  await plane.kubectl([
    'create',
    'rolebinding',
    ...where,
    '--role=mine',
    `--serviceaccount=${namespace}:mine`,
  ]);
  await expect.poll(() => logged).toContain('no such OperatorScope');
  await setStatus(await create(namespace, 'other'), { namespaces: ['theirs'] });
  const scope = await create(namespace, 'mine');
  await expect.poll(() => logged).toContain('scope.operatorNamespaces');
  expect(seen).toEqual([]);

  await setStatus(scope, { namespaces: ['a', 'a-1', 'b'], tenants: { a: ['a', 'a-1', 'stray'] } });
  await expect.poll(() => seen).toEqual([{ a: 'a', 'a-1': 'a', b: 'b' }]);
  await admin.delete(scope);
  await expect.poll(() => logged).toContain('is gone');
  expect(seen).toHaveLength(1);
  await setStatus(await create(namespace, 'mine'), { namespaces: [] });
  await expect.poll(() => seen.slice(1)).toEqual([{}]);

  stop.abort();
  await following;
});

test.for([
  [{ grant: 'OnDemand' }, 'needs at least one entry in resources'],
  [{ clusterRoles: [] }, 'spec.clusterRoles'],
  [{ subtrees: [''] }, 'spec.subtrees[0]'],
  [{ namespaces: ['a,b'] }, 'spec.namespaces[0]'],
  [{ resources: [{ resource: '*' }] }, 'spec.resources[0].resource'],
] as const)('the API server refuses %j', async ([change, message]) => {
  await expect(create('default', 'bad', change)).rejects.toThrow(message);
});

test('a name that no object can have is refused at once', () => {
  expect(() => operatorScope('a,metadata.name!=b')).toThrow('not the name of an OperatorScope');
});
