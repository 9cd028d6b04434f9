import { parseChartSettings } from '#base';
import { ConfigMap, Deployment, type KubeClient } from 'coppice/kube';
import { z } from 'zod';
import { platformApps } from './installation.ts';

export const partOf = 'app.kubernetes.io/part-of';

/** The names of the apps' Deployments and service accounts. */
export const workloadNames = platformApps.map((app) => `coppice-${app}`);

/** Selects the apps' Deployments and pods. */
export const appSelector = `${partOf}=coppice,app.kubernetes.io/name in (${workloadNames.join()})`;

/** The apps' Deployments in a namespace, or in all. */
export async function listApps(client: KubeClient, namespace?: string): Promise<Deployment[]> {
  return (await client.list(Deployment, { namespace, labelSelector: appSelector })).items;
}

/** Whether the hierarchy watcher only follows a tree that HNC manages. */
export function isFollowMode(apps: Deployment[]): boolean {
  return apps
    .flatMap(({ spec }) => spec?.template.spec?.containers[0]?.env ?? [])
    .some(({ name, value }) => name === 'HIERARCHY_MODE' && value === 'follow');
}

const settingsSchema = z.object({
  roots: z.array(z.string()),
  redisSecret: z.string(),
  redisTlsSecret: z.string(),
});

/** The settings of the release in `namespace`. If there is none, the error suggests `flag`. */
export async function releaseSettings(client: KubeClient, namespace: string, flag = '-n') {
  const map = await client.find(ConfigMap, { namespace, name: 'coppice-scope' });
  if (!map)
    throw new Error(`Coppice is not installed in "${namespace}"; name its namespace with ${flag}`);
  return parseChartSettings(settingsSchema, map);
}
