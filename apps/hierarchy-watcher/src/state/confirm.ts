import { ignoring } from '#base';
import {
  CustomResourceDefinition,
  isDnsLabel,
  Namespace,
  UnknownKindError,
  type KubeClient,
} from 'coppice/kube';
import { HierarchyConfiguration, hnc } from 'coppice/tenancy';
import type { Forest } from '../plan/forest.ts';
import type { NamespaceRecords } from '../plan/records.ts';

/** `forest` with `names` and all their ancestors as the API server has them now. */
export async function confirmed(
  client: KubeClient,
  forest: Forest,
  names: readonly string[],
): Promise<Forest> {
  const overrides = new Map<string, NamespaceRecords>();
  for (let current = forest; ; current = forest.with(overrides)) {
    const unread = new Set(
      names
        .flatMap((name) => current.ancestryOf(name).line)
        .flatMap((name) => [name, current.parentOf(name) ?? name])
        .filter((name) => !overrides.has(name)),
    );
    if (unread.size === 0) return current;
    await Promise.all(
      [...unread].map(async (it) => overrides.set(it, await readNamespace(client, it))),
    );
  }
}

/** Whether a CRD is gone or going, in which case the deletion of its objects means nothing. */
export async function isCrdDeleted(client: KubeClient, name: string): Promise<boolean> {
  const crd = await client.find(CustomResourceDefinition, { name }, { metadataOnly: true });
  return !crd || crd.metadata.deletionTimestamp !== undefined;
}

async function readNamespace(client: KubeClient, name: string): Promise<NamespaceRecords> {
  if (!isDnsLabel(name)) return {};
  const [namespace, hierarchy] = await Promise.all([
    client.find(Namespace, { name }),
    client
      .find(HierarchyConfiguration, { namespace: name, name: hnc.hierarchyName })
      .catch(ignoring(UnknownKindError)),
  ]);
  return { namespace, hierarchy };
}
