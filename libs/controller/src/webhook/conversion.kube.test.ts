import { crdOf, defineKind, ForbiddenError } from 'coppice/kube';
import { createLogger } from 'coppice/telemetry';
import { freePort, sharedControlPlane, until } from 'coppice/testing';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { z } from 'zod';
import { Operator, rbacOf, type RunningOperator } from '../index.ts';
import { Denial } from './admission.ts';
import { host } from './call.fixture.ts';
import { Webhooks } from './webhooks.ts';

const names = { group: 'conversion.test.coppice.dev', kind: 'Link', plural: 'links' };
const target = z.object({ host: z.string(), port: z.int(), id: z.int64().optional() });
const V1 = defineKind({
  ...names,
  version: 'v1',
  spec: z.object({ address: z.string(), id: z.int64().optional() }),
});
const V2 = defineKind({ ...names, version: 'v2', spec: target });
const V3 = defineKind({ ...names, version: 'v3', spec: z.object({ to: target }) });

const plane = await sharedControlPlane();
const admin = plane.client;
const [own, other] = [await plane.createNamespace('convert'), await plane.createNamespace('other')];
const port = await freePort();
const crd = crdOf([V1, V2, V3], { conversion: { url: `https://${host}:${port}/convert` } });
const link = (namespace: string, name: string, address: string) => ({
  apiVersion: V1.apiVersion,
  kind: V1.kind,
  metadata: { namespace, name, labels: { kept: 'yes' } },
  spec: { address },
});

const webhooks = new Webhooks({
  address: { host, port },
  certificates: {
    secret: 'tls',
    hosts: [host],
    inject: { crds: [crd.metadata.name] },
    checkIntervalMs: 500,
  },
})
  .convert(V2, V1, {
    toHub({ spec }) {
      const [host = '', port] = spec.address.split(':');
      if (host === 'bug') throw new Error('a password');
      if (!port) throw new Denial('the address has no port');
      return { spec: { host, port: Number(port), id: spec.id } };
    },
    fromHub: ({ spec }) => ({ spec: { address: `${spec.host}:${spec.port}`, id: spec.id } }),
  })
  .convert(V2, V3, {
    toHub: ({ spec }) => ({ spec: spec.to }),
    fromHub: ({ spec }) => ({ metadata: { annotations: { via: 'v2' } }, spec: { to: spec } }),
  });

const reconciled: unknown[] = [];
let running: RunningOperator;

beforeAll(async () => {
  // The objects are stored while there is one version, as before an upgrade.
  await admin.apply(crdOf(V1));
  await until('the CRD', () => admin.create(link(own, 'mine', 'db:5432')));
  await admin.create(link(other, 'theirs', 'web:80'));
  await admin.apply(crd);
  const access = { name: 'links', controls: [V2], webhooks };
  for (const object of rbacOf(access, { mode: 'OwnNamespace', namespace: own }))
    await admin.apply(object);
  const { kubeconfig } = await plane.serviceAccount(own, 'links');
  running = await new Operator({
    name: 'links',
    scope: [own],
    webhooks,
    env: { KUBECONFIG: kubeconfig, METRICS_ADDRESS: 'off' },
    telemetry: { log: createLogger({ level: 'silent' }) },
  })
    .controller(V2, { reconcile: ({ spec }) => void reconciled.push(spec) })
    .start();
});

afterAll(async () => {
  // A CRD whose webhook is gone would block the deletion of every namespace.
  await admin.patch(crd, { spec: { conversion: { strategy: 'None', webhook: null } } });
  await running[Symbol.asyncDispose]();
});

test('it serves before its cache syncs, which needs the webhook to list what is stored', async () => {
  await expect.poll(() => reconciled).toContainEqual({ host: 'db', port: 5432 });
  await expect.poll(running.problem).toBeUndefined();
});

test('an operator with rights in one namespace converts an object in another', async () => {
  const name = { namespace: other, name: 'theirs' };
  await expect(running.client.get(V2, name)).rejects.toThrow(ForbiddenError);
  expect(await until('a conversion', () => admin.get(V2, name))).toMatchObject({
    metadata: { labels: { kept: 'yes' } },
    spec: { host: 'web', port: 80 },
  });
  expect(reconciled).not.toContainEqual({ host: 'web', port: 80 });
});

test('two other versions convert by way of the hub, in lists and in writes', async () => {
  const { items } = await until('a conversion', () => admin.list(V3, { namespace: other }));
  expect(items).toMatchObject([
    {
      metadata: { labels: { kept: 'yes' }, annotations: { via: 'v2' } },
      spec: { to: { host: 'web', port: 80 } },
    },
  ]);
  const metadata = { namespace: other, name: 'new' };
  await admin.create({
    apiVersion: V3.apiVersion,
    kind: V3.kind,
    metadata,
    spec: { to: { host: 'a', port: 1, id: 1234567890123456789n } },
  });
  expect((await admin.get(V1, metadata)).spec).toEqual({
    address: 'a:1',
    id: 1234567890123456789n,
  });
});

test('a failed conversion names the object and the cause', async () => {
  const bad = link(other, 'bad', 'nowhere');
  await expect(admin.create(bad).then(() => admin.get(V2, bad.metadata))).rejects.toThrow(
    `cannot convert Link "${other}/bad" to ${V2.apiVersion}: the address has no port`,
  );
});

test('an error that is no denial is kept from the user', async () => {
  const bug = link(other, 'bug', 'bug:1');
  await expect(admin.create(bug).then(() => admin.get(V2, bug.metadata))).rejects.toThrow(
    `cannot convert Link "${other}/bug" to ${V2.apiVersion}: the webhook's log says why`,
  );
});
