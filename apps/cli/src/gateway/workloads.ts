import { z } from 'zod';
import type { Path } from './yaml-edits.ts';

const template = ['spec', 'template', 'spec'];

/** Where each kind of workload, as GROUP/KIND, has its pod spec. */
const podSpecPaths = new Map([
  ['/Pod', ['spec']],
  ['/PodTemplate', ['template', 'spec']],
  ['/ReplicationController', template],
  ['apps/Deployment', template],
  ['apps/ReplicaSet', template],
  ['apps/StatefulSet', template],
  ['apps/DaemonSet', template],
  ['batch/Job', template],
  ['batch/CronJob', ['spec', 'jobTemplate', ...template]],
]);

/** An object in a document. */
export interface Manifest {
  /** Such as `Deployment "traefik"`. */
  label: string;
  groupKind: string;
  name?: string;
  namespace?: string;
  path: Path;
  value: unknown;
}

const text = z.coerce.string().optional();
const headerSchema = z.object({
  apiVersion: text,
  kind: text,
  metadata: z.object({ name: text, generateName: text, namespace: text }).catch({}),
  items: z.array(z.unknown()).optional().catch(undefined),
});

/** The object that a document is, or the items of a List, however nested. */
export function manifestsIn(
  value: unknown,
  path: Path = [],
  implied: { apiVersion?: string; kind?: string } = {},
): Manifest[] {
  const { data } = headerSchema.safeParse(value);
  if (!data) return [];
  const { apiVersion = implied.apiVersion ?? '', kind = implied.kind ?? '', items } = data;
  if (items && kind.endsWith('List')) {
    // The API server leaves the kind out of the items of a typed list.
    const ofItems = { apiVersion, kind: kind.slice(0, -'List'.length) };
    return items.flatMap((item, index) => manifestsIn(item, [...path, 'items', index], ofItems));
  }
  const { generateName, name = generateName, namespace } = data.metadata;
  const group = apiVersion.includes('/') ? apiVersion.split('/')[0] : '';
  const label = `${kind} ${JSON.stringify(name ?? '')}`;
  return [{ label, groupKind: `${group ?? ''}/${kind}`, name, namespace, path, value }];
}

/** The pod spec of one of Kubernetes' own workloads, with its path in the document. */
export function podSpecOf(manifest: Manifest): { path: Path; spec: unknown } | undefined {
  const path = podSpecPaths.get(manifest.groupKind);
  return path && { path: [...manifest.path, ...path], spec: valueAt(manifest.value, path) };
}

/** Whether an object of any kind seems to describe pods. */
export function hasPodTemplate({ value }: Manifest): boolean {
  return Array.isArray(valueAt(value, [...template, 'containers']));
}

export function valueAt(value: unknown, path: Path): unknown {
  return path.reduce<unknown>((it, step) => (it as Record<string, unknown> | null)?.[step], value);
}
