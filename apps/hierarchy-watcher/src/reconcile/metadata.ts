import { isDeepStrictEqual } from 'node:util';
import type { Namespace } from 'coppice/kube';
import { undonePart, type MetadataPatch } from '../plan/namespace-metadata.ts';
import type { NamespaceRun } from './run.ts';

/**
 * Patches a Namespace's labels and annotations. If a mutating webhook undoes a part of the patch, that
 * part is not sent again until the Namespace or the plan changes: each try could cause the next.
 */
export async function writeMetadata(
  { name, client, log, undonePatches }: NamespaceRun,
  namespace: Namespace,
  patch: MetadataPatch | undefined,
): Promise<void> {
  if (patch && isDeepStrictEqual(patch, undonePatches.get(name))) return;
  undonePatches.delete(name);
  if (!patch) return;
  const undone = undonePart(patch, await client.patch(namespace, patch));
  if (!undone) return;
  undonePatches.set(name, undone);
  log.warn({ namespace: name, undone }, 'admission has undone a change of labels or annotations');
}
