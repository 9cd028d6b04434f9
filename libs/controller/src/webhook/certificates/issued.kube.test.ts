import { X509Certificate } from 'node:crypto';
import {
  ClusterRole,
  ConfigMap,
  KubeClient,
  Secret,
  ValidatingWebhookConfiguration,
} from 'coppice/kube';
import { createLogger, createTelemetry } from 'coppice/telemetry';
import { freePort, sharedControlPlane, until } from 'coppice/testing';
import { test } from 'vitest';
import { rbacOf } from '../../rbac/index.ts';
import { Denial } from '../admission.ts';
import { host, presented } from '../call.fixture.ts';
import { configuration } from '../configuration.fixture.ts';
import { Webhooks } from '../webhooks.ts';
import { certificatesIn } from './keyring.ts';
import type { IssuedCertificates } from './options.ts';

const plane = await sharedControlPlane();
const admin = plane.client;

/** One webhook configuration that calls each of two replicas, which have only the rendered rights. */
async function deploy() {
  const namespace = await plane.createNamespace('certificates');
  const stack = new AsyncDisposableStack();
  const ports = [await freePort(), await freePort()] as const;
  const hooks = ports.map((port) => ({ port, path: '/check', group: '', resource: 'configmaps' }));
  const target = await admin.create(configuration('Validating', namespace, hooks));
  stack.defer(() => admin.delete(target));
  const certificates = {
    secret: 'tls',
    hosts: [host],
    inject: { validating: [namespace] },
    checkIntervalMs: 100,
  };
  const rights = rbacOf(
    { name: 'op', webhooks: { certificates } },
    { mode: 'OwnNamespace', namespace },
  );
  for (const object of rights) await admin.apply(object);
  const { kubeconfig } = await plane.serviceAccount(namespace, 'op');
  const client = stack.use(await KubeClient.connect({ kubeconfig, env: {} }));
  const telemetry = createTelemetry({ log: createLogger({ level: 'silent' }) });
  const write = (name: string) =>
    admin.create({ ...ConfigMap, metadata: { namespace, name } }, { dryRun: true });
  const bundles = async () => {
    const { webhooks = [] } = await admin.get(ValidatingWebhookConfiguration, target.metadata);
    return webhooks.map(({ clientConfig }) => certificatesIn(atob(clientConfig.caBundle ?? '')));
  };
  return {
    namespace,
    ports,
    target,
    rights,
    bundles,
    write,
    metrics: () => telemetry.metrics.text(),
    secret: () => admin.get(Secret, { namespace, name: 'tls' }),
    served: () => Promise.all(ports.map(presented)),
    async start(port: number, options: Partial<IssuedCertificates> = {}) {
      const webhooks = new Webhooks({
        address: { host, port },
        certificates: { ...certificates, ...options },
      });
      webhooks.validate('/check', ({ name }) => {
        if (name === 'denied') throw new Denial('denied by the test');
      });
      return stack.use(await webhooks.serve({ client, telemetry }));
    },
    /** Waits until the API server has learnt of the webhooks and of their bundle. */
    async trusted() {
      const isDenied = (error: Error) => error.message.includes('denied by the test');
      await until('a denial', () => write('denied').then(() => false, isDenied));
      await until('both replicas to answer', () => write('allowed'));
    },
    /** Fails if a replica presents a certificate that is not in the bundles, or the API server cannot call. */
    async assertTrusted() {
      const served = await Promise.all(ports.map(presented));
      const caBundles = await bundles();
      if (!served.every((cert) => caBundles.every((bundle) => bundle.includes(cert)))) {
        throw new Error('a replica serves a certificate that is not trusted');
      }
      await write('allowed');
      return served;
    },
    [Symbol.asyncDispose]: () => stack.disposeAsync(),
  };
}

const day = 86_400_000;

test.concurrent(
  'replicas that start together agree, and restore a bundle that is wiped',
  async ({ expect }) => {
    await using app = await deploy();
    await Promise.all(app.ports.map((port) => app.start(port, { service: 'hooks' })));
    await app.trusted();
    const cert = atob((await app.secret()).data?.['tls.crt'] ?? '');
    expect(await app.served()).toEqual([cert, cert]);
    expect(new X509Certificate(cert).subjectAltName).toBe(
      `DNS:hooks.${app.namespace}.svc, IP Address:${host}`,
    );
    await admin.patch(app.target, { webhooks: app.target.webhooks });
    await expect.poll(app.bundles).toEqual([[cert], [cert]]);
  },
);

test.concurrent('through a renewal the API server trusts every replica', async ({ expect }) => {
  await using app = await deploy();
  // To the second replica the first one's certificate is near its end. The first is slow to notice.
  await app.start(app.ports[0], { validityMs: day, checkIntervalMs: 1000 });
  const old = await presented(app.ports[0]);
  const early = await app.start(app.ports[1], { validityMs: day });
  await app.trusted();
  await early[Symbol.asyncDispose]();
  await app.start(app.ports[1], { validityMs: 30 * day, checkIntervalMs: 500 });
  await app.trusted();
  let served;
  do served = await app.assertTrusted();
  while (served.includes(old));
  expect(served[0]).toBe(served[1]);
  expect(await app.bundles()).toEqual([0, 1].map(() => [old, served[0]]));
  expect(Object.keys((await app.secret()).data ?? {})).toEqual(['ca.crt', 'tls.crt', 'tls.key']);
});

test.concurrent(
  'when the Secret is deleted, the replicas stay trusted and move to a new one',
  async ({ expect }) => {
    await using app = await deploy();
    await Promise.all(app.ports.map((port) => app.start(port, { checkIntervalMs: 500 })));
    await app.trusted();
    const old = await presented(app.ports[0]);
    await admin.delete(await app.secret());
    let served;
    do served = await app.assertTrusted();
    while (served.includes(old));
    expect(served).toEqual([0, 1].map(() => served[0]));
    expect(atob((await app.secret()).data?.['tls.crt'] ?? '')).toBe(served[0]);

    await admin.patch(await app.secret(), { data: { 'ca.crt': null } });
    await expect.poll(app.bundles).toEqual(served.map((cert) => [cert]));
  },
);

test.concurrent(
  'a new certificate is not served while it cannot be injected',
  async ({ expect }) => {
    await using app = await deploy();
    await app.start(app.ports[0]);
    const old = await presented(app.ports[0]);
    await expect.poll(app.bundles).toEqual([[old], [old]]);
    const role = app.rights.find(({ kind }) => kind === ClusterRole.kind)!;
    const failures = async () =>
      Number(/^certwatcher_\w+_errors_total (\d+)/m.exec(await app.metrics())?.[1]);
    await admin.delete(role);
    const before = await failures();
    await expect.poll(failures).toBeGreaterThan(before);

    await app.start(app.ports[1], { hosts: ['new.example'] });
    expect((await app.secret()).data).toHaveProperty(['next.crt']);
    // Far more checks than the three that a trusted certificate waits for.
    await expect.poll(failures).toBeGreaterThan((await failures()) + 20);
    expect(await app.served()).toEqual([old, old]);

    await admin.apply(role);
    await expect.poll(app.served).not.toContain(old);
    const [cert = ''] = await app.assertTrusted();
    expect(new X509Certificate(cert).subjectAltName).toBe(`IP Address:${host}, DNS:new.example`);
  },
);
