import type { Informer, WatchOptions } from 'coppice/cache';
import {
  ForbiddenError,
  messageOf,
  type Kind,
  type KubeObject,
  type ObjectName,
} from 'coppice/kube';
import type { Blocker } from '../why/questions.ts';

interface ControllerView<T extends KubeObject> {
  kind: Kind<T>;
  watch: WatchOptions<T> | undefined;
  primary: Informer<T>;
  /** How long ago the predicate turned away the event that brought `object`, if it did. */
  filteredAgoMs: (object: T) => number | undefined;
  /** Whether the predicate would pass an add of `object`. */
  passesAsNew: (object: T) => boolean;
}

/** How long the watch has to reach the version in question, before the server is asked. */
const waitMs = 1_000;

/** Finds what keeps an object controller from reconciling `key`. With no `version`, the object is absent. */
export async function findBlocker<T extends KubeObject>(
  key: ObjectName,
  version: string | undefined,
  { kind, watch = {}, primary, filteredAgoMs, passesAsNew }: ControllerView<T>,
): Promise<Blocker | undefined> {
  const state = primary.state(key.namespace);
  if (state === undefined) return { type: 'outside-scope' };
  if (state === 'forbidden') return { type: 'no-grant' };
  if (state !== 'synced') return { type: 'not-synced' };
  if (version === undefined) return undefined;

  let object: T | undefined;
  try {
    object = await primary.getFresh(key, { version, waitMs });
  } catch (error) {
    return { type: error instanceof ForbiddenError ? 'no-grant' : 'not-synced' };
  }
  if (!object)
    return (watch.labelSelector ?? watch.fieldSelector) ? { type: 'not-selected' } : undefined;

  const agoMs = filteredAgoMs(object);
  const always = agoMs !== undefined && !passesAsNew(object);
  try {
    const isParsed = !always && !watch.metadataOnly && !watch.transform;
    if (isParsed) kind.parse?.(structuredClone(object));
  } catch (error) {
    return { type: 'invalid', error: messageOf(error).slice(0, 400) };
  }
  if (agoMs === undefined) return undefined;
  return { type: 'filtered', version: object.metadata.resourceVersion ?? '', agoMs, always };
}
