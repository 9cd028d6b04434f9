import { generationChanged, Operator, type OperatorOptions } from 'coppice';
import { Denial, Webhooks, type Access } from 'coppice/controller';
import { ConfigMap, CronJob, Secret, Service, StatefulSet } from 'coppice/kube';
import { Database, DatabaseAlpha, DatabaseClass } from './kinds.ts';
import { reconcile, telemetry } from './reconcile.ts';
import { leaders, register } from './registry.ts';

export { Database, DatabaseAlpha, DatabaseClass };

const inject = { validating: ['db'], crds: ['databases.db.example.com'] };
const webhooks = new Webhooks({ certificates: { secret: 'db-tls', service: 'db', inject } })
  .validate(Database, async ({ object, client, warn }) => {
    if (!object || object.metadata.deletionTimestamp) return;
    const { className: name, replicas } = object.spec;
    const max = (await client.find(DatabaseClass, { name }))?.spec.maxReplicas;
    if (max === undefined) warn(`DatabaseClass ${name} does not exist yet`);
    else if (replicas > max) throw new Denial(`class ${name} allows ${max} replicas`);
  })
  .convert(Database, DatabaseAlpha, {
    toHub: ({ spec: { size, ...spec }, status }) => ({ spec: { ...spec, replicas: size }, status }),
    fromHub: ({ spec: { replicas: size, ...spec }, status }) => ({
      spec: { ...spec, size },
      status,
    }),
  });

const owns = [StatefulSet, Service, Secret, ConfigMap, CronJob];

export const access: Access = {
  name: 'db',
  controls: [Database],
  owns: [...owns, 'certificates.cert-manager.io'],
  cluster: { reads: [DatabaseClass] },
  webhooks,
};

export const createOperator = (options: Omit<OperatorOptions, 'name'>) =>
  new Operator({ name: access.name, telemetry, webhooks, ...options })
    .readyWhen(leaders.problem)
    .controller(Database, {
      when: generationChanged,
      owns,
      sources: [leaders.source],
      reconcile,
      finalizer: {
        name: 'db.example.com/registry',
        finalize: (db, { signal }) => register('DELETE', db, signal),
      },
    });
