import type { Resource } from 'coppice/kube';
import type { Versions } from 'coppice/workqueue';

/** The resource of a watch, and what tells its selectors from another's. */
interface WatchIdentity {
  readonly resource: Resource | undefined;
  readonly selectorId: string;
}

/** Names a resource in a namespace, within which resource versions are ordered, in a key's versions. */
export function streamOf({ group, resource }: Resource, namespace = ''): string {
  return `${resource}.${group}/${namespace}`;
}

/**
 * The versions to queue a key with for one of a watch's events. A watch with selectors also names
 * itself, since it is the only such watch that is sure to deliver the event on another replica.
 */
export function versionsOf(
  { resource, selectorId }: WatchIdentity,
  namespace: string | undefined,
  version: string,
): Versions {
  if (!resource) return {};
  const stream = streamOf(resource, namespace);
  return selectorId
    ? { [stream]: version, [`${stream}?${selectorId}`]: version }
    : { [stream]: version };
}

/** Those of a key's versions that bear on a watch. `isDelivered` if it is sure to get their events. */
export function versionsFor(
  { resource, selectorId }: WatchIdentity,
  versions: Versions,
): { namespace: string | undefined; version: string; isDelivered: boolean }[] {
  if (!resource) return [];
  const prefix = streamOf(resource);
  return Object.entries(versions).flatMap(([stream, version]) => {
    if (!stream.startsWith(prefix)) return [];
    const [namespace = '', from = ''] = stream.slice(prefix.length).split('?');
    if (from !== '' && from !== selectorId) return [];
    return {
      namespace: namespace === '' ? undefined : namespace,
      version,
      isDelivered: from === selectorId,
    };
  });
}
