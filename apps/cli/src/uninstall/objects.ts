import pMap from 'p-map';
import { retry, systemClock } from '#base';
import { keyOf, messageOf, NotFoundError, type KubeClient, type KubeObject } from 'coppice/kube';

const concurrency = 16;
const maxAttempts = 8;

/**
 * Calls `act` for each object, and ignores one that is gone. A failure is retried for some seconds,
 * because an admission rule stays in effect briefly after its deletion. Throws if any object
 * failed, but only after all the others have been tried.
 */
export async function forEachObject<T extends KubeObject>(
  objects: T[],
  act: (object: T) => Promise<unknown>,
): Promise<void> {
  const failures: string[] = [];
  const actWithRetries = (object: T) =>
    retry(() => act(object), {
      clock: systemClock,
      backoff: { baseMs: 100, maxMs: 3000 },
      // Once one object has failed for good, the rest get one attempt each.
      shouldRetry: (error, attempts) =>
        !(error instanceof NotFoundError) && attempts < maxAttempts && failures.length === 0,
    }).catch((error: unknown) => {
      if (error instanceof NotFoundError) return;
      failures.push(`${object.kind} ${keyOf(object.metadata)}: ${messageOf(error)}`);
    });
  await pMap(objects, actWithRetries, { concurrency });
  const [first] = failures;
  if (first)
    throw new Error(`${failures.length} objects could not be changed, among them ${first}`);
}

/** Removes the finalizers `names` from the latest version of the object, and keeps any others. */
export async function dropFinalizers(client: KubeClient, object: KubeObject, names: string[]) {
  if (!object.metadata.finalizers?.some((name) => names.includes(name))) return;
  const { apiVersion, kind, metadata } = object;
  const { resourceVersion, finalizers } = (await client.get({ apiVersion, kind }, metadata))
    .metadata;
  const others = finalizers?.filter((name) => !names.includes(name));
  await client.patch(object, { metadata: { resourceVersion, finalizers: others } });
}
