import { writeFile } from 'node:fs/promises';
import path from 'node:path';
import { isRecord } from '#base';
import { CustomResourceDefinition, Namespace, type KubeClient } from 'coppice/kube';
import { findProgram, run, until, type ControlPlaneAccess } from 'coppice/testing';
import { z } from 'zod';
import { defaultReleaseNamespace, packageFile } from '../installation.ts';

export const releaseNamespace = defaultReleaseNamespace;

/** Chart values. As in Helm, a later map is merged into an earlier one and a list replaces a list. */
export type Values = Record<string, unknown>;

const names = z.array(z.string()).default([]);
const settingsSchema = z.object({
  hierarchy: z.object({ mode: z.string().default('manage'), roots: names }).prefault({}),
  scope: z.object({ operatorNamespaces: names, namespaces: names }).prefault({}),
});

/** The values that the sandbox itself reads. Throws if one has the wrong type. */
export const settingsOf = (values: Values) => settingsSchema.parse(values);

/** Merges as Helm does. Neither argument is changed. */
export function mergeValues(base: Values, change: Values): Values {
  const merged = { ...base };
  for (const [key, value] of Object.entries(change)) {
    const before = base[key];
    merged[key] =
      isRecord(before) && isRecord(value) ? mergeValues(before, value) : (value ?? before);
  }
  return merged;
}

/** Creates the namespace unless it exists. */
export async function ensureNamespace(client: KubeClient, name: string): Promise<void> {
  if (await client.find(Namespace, { name })) return;
  await client.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
}

export interface ReleaseOptions {
  plane: ControlPlaneAccess;
  /** Helm's home. */
  dir: string;
  helmArgs?: readonly string[];
  signal?: AbortSignal;
}

/** Installs or upgrades the chart with Helm, after creating the namespaces that `values` names. */
export async function installChart(values: Values, options: ReleaseOptions): Promise<void> {
  const { plane, dir, helmArgs = [], signal } = options;
  const { hierarchy, scope } = settingsOf(values);
  for (const name of [...hierarchy.roots, ...scope.operatorNamespaces, ...scope.namespaces]) {
    await ensureNamespace(plane.client, name);
  }
  const file = path.join(dir, 'values.json');
  await writeFile(file, JSON.stringify(values));
  await run(
    await findProgram('helm'),
    [
      ...['upgrade', '--install', 'coppice', packageFile('deploy/chart')],
      ...['--namespace', releaseNamespace, '--values', file],
      // Hooks are pods, and there is no node to run them.
      '--no-hooks',
      ...helmArgs,
    ],
    { env: { KUBECONFIG: plane.kubeconfig, HOME: dir }, signal },
  );
  await waitForCrds(plane.client, signal);
}

/** Waits until every CRD in the cluster is established. */
export async function waitForCrds(client: KubeClient, signal?: AbortSignal): Promise<void> {
  const isServed = ({ status }: CustomResourceDefinition) =>
    status?.conditions?.some(({ type, status }) => type === 'Established' && status === 'True');
  const allServed = async () => (await client.list(CustomResourceDefinition)).items.every(isServed);
  await until('the CRDs to be served', allServed, { signal });
}
