import { controllerOf, UnknownKindError, type KubeClient } from 'coppice/kube';
import type { Bundle, Entry } from './bundle.ts';

/**
 * Deletes an object that the Bundle made, if it lacks the mark by which children are pruned, as it
 * does after `kubectl replace`. The Bundle's status still knows it.
 */
export async function deleteIfUnmarked(
  client: KubeClient,
  bundle: Bundle,
  entry: Entry,
): Promise<void> {
  const { namespace, uid } = bundle.metadata;
  try {
    const object = await client.find(entry, { namespace, name: entry.name });
    if (!object || object.metadata.annotations?.['coppice.dev/child-of']) return;
    const owner = controllerOf(object);
    if (owner ? owner.uid === uid : object.metadata.uid === entry.uid)
      await client.delete(object, { ifUnchanged: true });
  } catch (error) {
    if (!(error instanceof UnknownKindError)) throw error; // Or else it went with its CRD.
  }
}
