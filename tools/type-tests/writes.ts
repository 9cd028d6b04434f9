// Nothing here runs. The compiler checks it, and fails where an expected error does not come.
import type { ReconcileContext } from 'coppice/controller';
import {
  ConfigMap,
  defineKind,
  Job,
  kindOf,
  Secret,
  StatefulSet,
  type KubeClient,
  type Manifest,
  type Unstructured,
} from 'coppice/kube';
import { z } from 'zod';

const metadata = { namespace: 'shop', name: 'orders' };
const Backup = defineKind({
  group: 'example.com',
  version: 'v1',
  kind: 'Backup',
  plural: 'backups',
  spec: z.object({ every: z.enum(['hour', 'day']).default('day'), keep: z.int().default(7) }),
});

export async function mistakes(client: KubeClient, { child }: ReconcileContext): Promise<void> {
  // @ts-expect-error: the field is misspelt
  await client.apply({ ...StatefulSet, metadata, spec: { replicaz: 'three' } });
  // @ts-expect-error: the value has the wrong type
  await client.update({ ...StatefulSet, metadata, spec: { replicas: 'three' } });
  // @ts-expect-error: the field is stringData
  await client.create({ ...Secret, metadata, stringdata: { password: 'x' } });
  // @ts-expect-error: the field is labels
  await client.create({ ...Secret, metadata: { ...metadata, lables: {} } });
  // @ts-expect-error: the field is misspelt, inside a list
  await child({ ...Job, metadata, spec: { template: { spec: { containers: [{ imag: 'x' }] } } } });
  // @ts-expect-error: the value is not among the choices
  await child({ ...Backup, metadata, spec: { every: 'week' } });
  // @ts-expect-error: the field is misspelt, in status
  await client.applyStatus({ ...StatefulSet, metadata, status: { readyReplica: 1 } });
}

export async function rightWrites(
  client: KubeClient,
  context: ReconcileContext,
  any: Unstructured,
) {
  const job: Manifest<Job> = { ...Job, metadata: { generateName: 'dump-' } };
  const named: string = (await client.create(job)).metadata.name;
  const set = await context.child({ ...StatefulSet, metadata, spec: { replicas: 3 } });
  const ready: number | undefined = set.status?.readyReplicas;
  const keep: number = (await client.create({ ...Backup, metadata, spec: {} })).spec.keep;
  const map = await client.create({ ...ConfigMap, metadata: { generateName: 'settings-' } });
  await client.update({ ...map, data: { a: '1' } });
  await client.apply({ ...Job, metadata, spec: { activeDeadlineSeconds: 2n ** 60n } });
  await client.apply({ ...kindOf('example.com/v1', 'Untyped'), metadata, spec: { any: 1 } });
  const literal = await client.apply({ apiVersion: 'a.b/v1', kind: 'C', metadata, spec: { n: 1 } });
  const every: string = (await context.track(Backup, metadata)).spec.every;
  return [named, ready, keep, literal.spec.n, every, await client.apply(any)];
}
