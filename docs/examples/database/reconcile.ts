import { randomBytes } from 'node:crypto';
import type { ReconcileContext } from 'coppice';
import { ConfigMap, CronJob, Secret, Service, StatefulSet } from 'coppice/kube';
import { createTelemetry } from 'coppice/telemetry';
import { Certificate } from './certificate.ts';
import { DatabaseClass, type Database } from './kinds.ts';
import { leaders, register, urlOf } from './registry.ts';

export const telemetry = createTelemetry();
const passwords = telemetry.metrics.counter({
  name: 'db_passwords_generated_total',
  help: 'Passwords that were generated.',
  labels: ['tenant'],
});

export async function reconcile(db: Database, context: ReconcileContext<Database>) {
  const { child, track, ready, setStatus, setCondition, event, signal, tenant } = context;
  const { className, licenseSecretName, replicas, tls, backup } = db.spec;
  const { name, generation } = db.metadata;
  const labels = { 'db.example.com/database': name };
  const named = (suffix = '') => ({ metadata: { name: name + suffix, labels } });
  setStatus({ observedGeneration: generation });

  const { image } = (await track(DatabaseClass, { name: className })).spec;
  const license = licenseSecretName ? await track(Secret, { name: licenseSecretName }) : undefined;
  await register('PUT', db, signal);

  const stringData = { PASSWORD: randomBytes(24).toString('hex') };
  const onCreate = () => {
    passwords.inc({ tenant });
    event({ reason: 'PasswordGenerated', message: `Stored in ${name}-password` });
  };
  await child({ ...Secret, ...named('-password'), stringData }, { createOnly: true, onCreate });
  await child({ ...ConfigMap, ...named('-config'), data: { 'db.conf': `replicas=${replicas}\n` } });
  const ports = [{ name: 'sql', port: 5432 }];
  await child({ ...Service, ...named(), spec: { clusterIP: 'None', selector: labels, ports } });
  if (tls) {
    const issuerRef = { name: 'internal', kind: 'ClusterIssuer' };
    const secretName = `${name}-tls`;
    await child({ ...Certificate, ...named(), spec: { secretName, dnsNames: [name], issuerRef } });
  }
  const annotations = { 'db.example.com/license': license?.metadata.resourceVersion ?? '' };
  const envFrom = [{ secretRef: { name: `${name}-password` } }];
  const set = await child({
    ...StatefulSet,
    ...named(),
    spec: {
      serviceName: name,
      replicas,
      selector: { matchLabels: labels },
      template: {
        metadata: { labels, annotations },
        spec: { containers: [{ name: 'db', image, envFrom }] },
      },
    },
  });

  const url = `${urlOf(db)}/leader`;
  const { value } = await leaders.observe(db, { url }, { tenant, signal, intervalMs: 2000 });
  setStatus({ readyReplicas: set.status?.readyReplicas ?? 0, leader: value?.leader });
  await ready(set);

  if (backup.enabled) {
    const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'dump', image }] } };
    const spec = { schedule: backup.schedule, jobTemplate: { spec: { template } } };
    await child({ ...CronJob, ...named('-backup'), spec });
  }
  setCondition({ type: 'Ready', status: true, reason: 'Running' });
}
