import { ignoring } from '#base';
import {
  ForbiddenError,
  isDnsLabel,
  UnknownKindError,
  type KubeClient,
  type Namespace,
} from 'coppice/kube';
import { HierarchyConfiguration, hnc, labelledAncestorsOf } from 'coppice/tenancy';

/** Rejects with `ForbiddenError` outside the controller's reach, as in a namespace that is gone. */
export async function readParent(client: KubeClient, namespace: string) {
  const hierarchy = await client
    .find(HierarchyConfiguration, { namespace, name: hnc.hierarchyName })
    .catch(ignoring(UnknownKindError));
  const parent = hierarchy?.spec?.parent;
  return parent && isDnsLabel(parent) ? parent : undefined;
}

/**
 * The ancestors above those that a namespace's tree labels name, the nearest first. There are some
 * only while the labels are cut short: a starting HNC ends them at the first namespace whose parent
 * it has yet to see, and leaves each `spec.parent` as it is. The list ends before a parent that
 * cannot be read, so a namespace whose parent is really gone has none.
 */
export async function readUnlabelledAncestors(
  client: KubeClient,
  namespace: Namespace,
): Promise<string[]> {
  const labelled = [namespace.metadata.name, ...labelledAncestorsOf(namespace)];
  const readable: string[] = [];
  let name = labelled.pop();
  try {
    while (name && isDnsLabel(name) && !labelled.includes(name) && !readable.includes(name)) {
      const parent = await readParent(client, name);
      readable.push(name);
      name = parent;
    }
  } catch (error) {
    if (!(error instanceof ForbiddenError)) throw error;
  }
  return readable.slice(1);
}
