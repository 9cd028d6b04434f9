import {
  keyOf,
  UnknownKindError,
  type KubeClient,
  type KubeObject,
  type ObjectName,
  type Resource,
} from 'coppice/kube';
import type { ClusterFlags } from '../cluster.ts';

/** The flags of the commands that are about one object. */
export interface ObjectFlags extends ClusterFlags {
  namespace?: string;
  queue?: string;
  releaseNamespace: string;
  redisUrl?: string;
}

/** The object that a command is about. */
export interface Target {
  resource: Resource;
  key: ObjectName;
  /** Its metadata, if it exists. */
  object: KubeObject | undefined;
}

interface DiscoveredGroups {
  items?: {
    metadata: { name?: string };
    versions?: { resources?: { resource: string; shortNames?: string[] }[] }[];
  }[];
}

/** Takes `RESOURCE/NAME`, or `RESOURCE NAME`. Throws for anything else. */
export function parseTarget(first: string, second?: string): { type: string; name: string } {
  const [type, name, ...rest] = [...first.split('/'), ...(second === undefined ? [] : [second])];
  if (type && name && rest.length === 0) return { type, name };
  const given = JSON.stringify([first, second].filter(Boolean).join(' '));
  throw new Error(`${given} names no object; write RESOURCE/NAME, such as bundles/web`);
}

/** Rejects if the server has no such resource, or refuses the read. */
export async function findTarget(
  client: KubeClient,
  { type, name }: { type: string; name: string },
  namespace = client.namespace,
): Promise<Target> {
  const resource = await client.discovery.resolve(type).catch(async (error: unknown) => {
    const plural = error instanceof UnknownKindError && (await expandShortName(client, type));
    if (!plural) throw error;
    return client.discovery.resolve(plural);
  });
  const key = resource.namespaced ? { namespace, name } : { name };
  return { resource, key, object: await client.find(resource, key, { metadataOnly: true }) };
}

/** Such as `Bundle team-a/web`. */
export function describeObject(object: ObjectName & { kind: string }): string {
  return `${object.kind} ${keyOf(object)}`;
}

/** Takes `SHORT` or `SHORT.GROUP`. As with kubectl, the first group that has the name wins. */
async function expandShortName(client: KubeClient, type: string) {
  const [short = '', ...parts] = type.toLowerCase().split('.');
  const headers = {
    accept: 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList',
  };
  for (const path of ['/api', '/apis']) {
    const { items = [] } = (await client.request({ path, headers })) as DiscoveredGroups;
    for (const { metadata, versions = [] } of items) {
      if (parts.length > 0 && parts.join('.') !== metadata.name) continue;
      const resources = versions.flatMap((it) => it.resources ?? []);
      const found = resources.find(({ shortNames }) => shortNames?.includes(short));
      if (found) return { group: metadata.name, resource: found.resource };
    }
  }
  return undefined;
}
