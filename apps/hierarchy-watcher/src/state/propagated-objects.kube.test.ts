import { allNamespaces, Cache } from 'coppice/cache';
import { ConfigMap, KubeClient, Secret } from 'coppice/kube';
import { createTelemetry } from 'coppice/telemetry';
import { sharedControlPlane, startFaultProxy } from 'coppice/testing';
import { expect, onTestFinished, test } from 'vitest';
import { nameOf } from '../plan/resources.ts';
import { PropagatedObjects } from './propagated-objects.ts';

/** The objects of one namespace, behind a proxy, once its Secrets are listed. */
async function setUp() {
  const plane = await sharedControlPlane();
  const stack = new AsyncDisposableStack();
  onTestFinished(() => stack.disposeAsync());
  const proxy = stack.use(await startFaultProxy({ port: plane.port }));
  const kubeconfig = plane.kubeconfigFor({ server: `https://127.0.0.1:${proxy.port}` });
  const client = stack.use(await KubeClient.connect({ kubeconfig }));
  const cache = stack.use(new Cache({ client, namespaces: allNamespaces }));
  const [secrets, configMaps] = await Promise.all(
    [Secret, ConfigMap].map(async (kind) => {
      const resource = await client.discovery.resolve(kind);
      return { name: nameOf(resource), resource, mode: 'Propagate' };
    }),
  );
  const objects = new PropagatedObjects({ cache, telemetry: createTelemetry() });
  objects.addNamespace(await plane.createNamespace());
  objects.setResources([secrets]);
  await expect.poll(() => objects.all(secrets)).toEqual([]);
  return { plane, proxy, objects, secrets, configMaps };
}

test('no resource is counted while another is being listed', async () => {
  const { objects, secrets, configMaps } = await setUp();
  objects.setResources([secrets, configMaps]);
  expect(objects.all(secrets)).toBeUndefined();
  await expect.poll(() => objects.all(secrets)).toEqual([]);
  expect(objects.all(configMaps)).toBeDefined();
});

test('a namespace whose list has failed is not counted as empty', async () => {
  const { plane, proxy, objects, secrets } = await setUp();
  const namespace = await plane.createNamespace();
  await plane.client.create({ ...Secret, metadata: { namespace, name: 'it' } });
  proxy.reset(Infinity);
  objects.addNamespace(namespace);
  await expect.poll(() => objects.isListing(namespace)).toBe(false);
  expect(objects.all(secrets)).toBeUndefined();
  proxy.heal();
  await expect.poll(() => objects.all(secrets)).toHaveLength(1);
});
