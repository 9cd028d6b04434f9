import { once } from 'node:events';
import { createServer } from 'node:net';
import { Denial, Webhooks } from 'coppice/controller';
import { crdOf, defineKind } from 'coppice/kube';
import { createLogger } from 'coppice/telemetry';
import { freePort, startControlPlane, until } from 'coppice/testing';
import { afterAll, expect, test } from 'vitest';
import { z } from 'zod';

const stack = new AsyncDisposableStack();
afterAll(() => stack.disposeAsync());
const plane = stack.use(await startControlPlane({ audit: false }));
const { client } = plane;
const namespace = 'default';

const definition = { group: 'example.com', kind: 'Backup', plural: 'backups' };
const Backup = defineKind({ ...definition, version: 'v2', spec: z.object({ keep: z.int() }) });
const BackupV1 = defineKind({ ...definition, version: 'v1', spec: z.object({ copies: z.int() }) });
const backup = (keep) => ({
  ...{ apiVersion: Backup.apiVersion, kind: Backup.kind },
  ...{ metadata: { namespace, name: 'nightly' }, spec: { keep } },
});
const tryBackup = (keep) => client.create(backup(keep), { dryRun: true }).then(() => 'ok', String);

const applyService = (name, spec) =>
  client.apply({ apiVersion: 'v1', kind: 'Service', metadata: { namespace, name }, spec });
const applyWebhook = (name, resource, clientConfig) =>
  client.apply({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    metadata: { name },
    webhooks: [
      {
        ...{ name: `${name}.example.com`, admissionReviewVersions: ['v1'], sideEffects: 'None' },
        clientConfig,
        rules: [
          { apiGroups: ['*'], apiVersions: ['*'], resources: [resource], operations: ['CREATE'] },
        ],
      },
    ],
  });

// A listener that the API server could reach as 0.0.0.0, if it dialled what is not loopback.
let accepted = 0;
const otherPort = await freePort();
const other = stack.use(createServer((socket) => (accepted++, socket.destroy())));
await once(other.listen(otherPort, '127.0.0.1'), 'listening');
const refused = 'dials only loopback and Services, and 0.0.0.0 is neither';

test('a webhook is not called at an address that is not loopback', async () => {
  await applyWebhook('elsewhere', 'podtemplates', { url: `https://0.0.0.0:${otherPort}` });
  const template = { spec: { containers: [{ name: 'a', image: 'a' }] } };
  const object = { apiVersion: 'v1', kind: 'PodTemplate', metadata: { namespace, name: 'a' } };
  const create = () => client.create({ ...object, template }, { dryRun: true }).catch(String);
  await expect.poll(create).toContain(refused);

  await applyService('elsewhere', { type: 'ExternalName', externalName: '0.0.0.0' });
  const service = { namespace, name: 'elsewhere', port: otherPort, path: '/by-service' };
  await applyWebhook('elsewhere', 'podtemplates', { service });
  await expect.poll(create).toMatch(new RegExp(`/by-service.*${refused}`));
  expect(accepted).toBe(0);
});

test("admission and conversion webhooks behind a Service reach the author's process", async () => {
  const port = await freePort();
  const service = { namespace, name: 'backups' };
  const path = '/validate-example-com-v2-backup';
  await applyService('backups', { ports: [{ port: 443, targetPort: port }] });
  await applyWebhook('backups', 'backups', { service: { ...service, path } });
  await client.apply(crdOf([Backup, BackupV1], { conversion: { service } }));
  const inject = { validating: ['backups'], crds: ['backups.example.com'] };
  const webhooks = new Webhooks({
    address: `127.0.0.1:${port}`,
    certificates: { secret: 'backups-tls', service: 'backups', inject },
  });
  webhooks.validate(Backup, ({ object }) => {
    if (object.spec.keep === 0) throw new Denial('keep at least one');
  });
  webhooks.convert(Backup, BackupV1, {
    toHub: ({ spec }) => ({ spec: { keep: spec.copies } }),
    fromHub: ({ spec }) => ({ spec: { copies: spec.keep } }),
  });
  const telemetry = { log: createLogger({ level: 'silent' }) };
  stack.use(await webhooks.serve({ client, telemetry }));

  await expect.poll(() => tryBackup(0)).toContain('keep at least one');
  const { metadata } = await until('the Backup', () => client.create(backup(7)));
  await expect.poll(() => client.get(BackupV1, metadata)).toMatchObject({ spec: { copies: 7 } });

  // Another port of the Service, so that the API server opens a new connection.
  const selector = { app: 'backups' };
  const ports = [
    { name: 'first', port: 443, targetPort: port },
    { name: 'second', port: 8443, targetPort: 'webhook' },
  ];
  await applyService('backups', { selector, ports });
  await applyWebhook('backups', 'backups', { service: { ...service, path, port: 8443 } });
  await expect.poll(() => tryBackup(0)).toContain('default/backups has a port named webhook');
  const containers = [{ name: 'a', image: 'a', ports: [{ name: 'webhook', containerPort: port }] }];
  await client.create({
    ...{ apiVersion: 'apps/v1', kind: 'Deployment', metadata: service },
    spec: {
      selector: { matchLabels: selector },
      template: { metadata: { labels: selector }, spec: { containers } },
    },
  });
  await expect.poll(() => tryBackup(0)).toContain('keep at least one');
});

test('an APIService is dialled on loopback, and nowhere else', async () => {
  const apiService = {
    apiVersion: 'apiregistration.k8s.io/v1',
    kind: 'APIService',
    metadata: { name: 'v1.extension.example.com' },
    spec: {
      ...{ group: 'extension.example.com', version: 'v1', insecureSkipTLSVerify: true },
      ...{ groupPriorityMinimum: 100, versionPriority: 1 },
      service: { namespace, name: 'extension', port: otherPort },
    },
  };
  await applyService('extension', { type: 'ExternalName', externalName: '0.0.0.0' });
  await client.create(apiService);
  const problem = async () =>
    (await client.get(apiService, apiService.metadata)).status.conditions[0].message;
  await expect.poll(problem).toContain(refused);
  expect(accepted).toBe(0);

  await applyService('extension', { type: 'ExternalName', externalName: 'localhost' });
  await expect.poll(() => accepted).toBeGreaterThan(0);
});
