import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs } from '#base';
import { keyOf, messageOf, NotFoundError, type KubeClient, type KubeObject } from 'coppice/kube';

const concurrency = 16;
const tries = 8;

/**
 * Acts on each object, and passes over one that has gone. A failure is retried for some seconds,
 * since an admission rule outlives its deletion briefly. It stops no other object, and is thrown last.
 */
export async function forEachObject<T extends KubeObject>(
  objects: T[],
  act: (object: T) => Promise<unknown>,
): Promise<void> {
  const failures: string[] = [];
  async function attempt(object: T, count: number): Promise<void> {
    try {
      await act(object);
    } catch (error) {
      if (error instanceof NotFoundError) return;
      if (count === tries || failures.length > 0) {
        failures.push(`${object.kind} ${keyOf(object.metadata)}: ${messageOf(error)}`);
        return;
      }
      await sleep(backoffMs(count, { baseMs: 100, maxMs: 3000 }));
      await attempt(object, count + 1);
    }
  }
  const queue = objects.values();
  const work = async () => {
    for (const object of queue) await attempt(object, 1);
  };
  await Promise.all(Array.from({ length: concurrency }, work));
  const [first] = failures;
  if (first)
    throw new Error(`${failures.length} objects could not be changed, among them ${first}`);
}

/** Takes `names` off the object as it is now, and leaves its other finalizers. */
export async function dropFinalizers(client: KubeClient, object: KubeObject, names: string[]) {
  if (!object.metadata.finalizers?.some((name) => names.includes(name))) return;
  const { apiVersion, kind, metadata } = object;
  const { resourceVersion, finalizers } = (await client.get({ apiVersion, kind }, metadata))
    .metadata;
  const others = finalizers?.filter((name) => !names.includes(name));
  await client.patch(object, { metadata: { resourceVersion, finalizers: others } });
}
