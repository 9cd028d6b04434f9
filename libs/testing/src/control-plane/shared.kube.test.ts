import { ConfigMap, ForbiddenError, KubeClient, Namespace } from 'coppice/kube';
import { test } from 'vitest';
import { startFaultProxy } from '../fault-proxy.ts';
import { sharedControlPlane } from './shared.ts';

const plane = await sharedControlPlane();

test.concurrent(
  'an account has no rights until granted, and its requests are audited',
  async ({ expect }) => {
    const namespace = await plane.createNamespace('rights');
    const account = await plane.serviceAccount(namespace, 'reader');
    await using client = await KubeClient.connect({ kubeconfig: account.kubeconfig });
    await expect(client.list(ConfigMap, { namespace })).rejects.toThrow(ForbiddenError);

    await plane.kubectl([
      ...['-n', namespace, 'create', 'rolebinding', 'reader', '--clusterrole=view'],
      `--user=${account.username}`,
    ]);
    await expect
      .poll(() => client.list(ConfigMap, { namespace }))
      .toHaveProperty('items.length', 1);

    const codes = async () =>
      (await plane.auditEvents({ user: account.username }))
        .filter((event) => event.verb === 'list' && event.objectRef?.namespace === namespace)
        .map((event) => event.responseStatus?.code);
    await expect.poll(codes).toEqual(expect.arrayContaining([403, 200]));
  },
);

test.concurrent('garbage is collected and deleted namespaces go', async ({ expect }) => {
  const { client } = plane;
  const namespace = await plane.createNamespace('garbage');
  const map = (name) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace, name } });
  const owner = await client.create(map('owner'));
  await client.create(map('owned'), { owner });
  await client.delete(owner);
  await expect.poll(() => client.find(ConfigMap, { namespace, name: 'owned' })).toBeUndefined();

  await client.delete(await client.get(Namespace, { name: namespace }));
  await expect.poll(() => client.find(Namespace, { name: namespace })).toBeUndefined();
});

test.concurrent('claims and volumes can be deleted', async ({ expect }) => {
  const { client } = plane;
  const name = await plane.createNamespace('storage');
  const [accessModes, size] = [['ReadWriteOnce'], { storage: '1Gi' }];
  for (const object of [
    {
      kind: 'PersistentVolumeClaim',
      metadata: { namespace: name, name },
      spec: { accessModes, resources: { requests: size } },
    },
    {
      kind: 'PersistentVolume',
      metadata: { name },
      spec: { accessModes, capacity: size, hostPath: { path: '/data' } },
    },
  ]) {
    const created = await client.create({ apiVersion: 'v1', ...object });
    expect(created.metadata.finalizers).toHaveLength(1);
    await client.delete(created);
    const kind = { apiVersion: 'v1', kind: object.kind };
    await expect.poll(() => client.find(kind, object.metadata)).toBeUndefined();
  }
});

test.concurrent('the certificate is valid behind a fault proxy', async ({ expect }) => {
  await using proxy = await startFaultProxy(plane);
  const kubeconfig = plane.kubeconfigFor({ server: `https://127.0.0.1:${proxy.port}` });
  await using client = await KubeClient.connect({ kubeconfig });
  expect(await client.get(Namespace, { name: 'default' })).toHaveProperty('kind', 'Namespace');
  expect(proxy.accepted).toBeGreaterThan(0);
});
