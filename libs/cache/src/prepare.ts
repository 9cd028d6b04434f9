import type { KubeObject } from 'coppice/kube';
import type { Logger } from 'coppice/telemetry';
import type { WatchOptions } from './options.ts';

function deepFreeze(value: unknown): void {
  if (typeof value !== 'object' || value === null) return;
  for (const field of Object.values(value)) deepFreeze(field);
  Object.freeze(value);
}

/** Makes the function that turns an object from the server into the one that is kept. */
export function preparer<T extends KubeObject>(
  options: WatchOptions<T>,
  log: Logger,
): (object: T) => T {
  const { transform, keepManagedFields } = options;
  return (object) => {
    const { managedFields, ...metadata } = object.metadata;
    if (!keepManagedFields) object.metadata = metadata;
    let kept = object;
    try {
      if (transform) kept = withIdentity(transform(structuredClone(object)), object);
    } catch (err) {
      log.error(
        { err, namespace: metadata.namespace, object: metadata.name },
        'a transform failed; keeping the whole object',
      );
    }
    deepFreeze(kept);
    return kept;
  };
}

function withIdentity<T extends KubeObject>(transformed: T, { apiVersion, kind, metadata }: T): T {
  const { name, namespace, uid, resourceVersion } = metadata;
  return {
    ...transformed,
    apiVersion,
    kind,
    metadata: { ...transformed.metadata, name, namespace, uid, resourceVersion },
  };
}
