import { isDeepStrictEqual } from 'node:util';
import type { CacheEvent } from 'coppice/cache';
import type { KubeObject } from 'coppice/kube';

/** Decides whether an event is worth a reconcile. */
export type Predicate<T = KubeObject> = (event: CacheEvent<T>) => boolean;

/** Passes updates that change what `pick` gives. Adds, deletes and resyncs always pass. */
export function changed<T = KubeObject>(pick: (object: T) => unknown): Predicate<T> {
  return (event) =>
    event.type !== 'update' ||
    event.old === event.object ||
    !isDeepStrictEqual(pick(event.old), pick(event.object));
}

/** Skips updates of status and metadata. For a kind with no generation, it skips nothing. */
export const generationChanged: Predicate = changed(
  ({ metadata }) => metadata.generation ?? metadata.resourceVersion,
);

/** Passes the updates that change a label, and every other event. */
export const labelsChanged: Predicate = changed(({ metadata }) => metadata.labels ?? {});

/** Passes the updates that change an annotation, and every other event. */
export const annotationsChanged: Predicate = changed(({ metadata }) => metadata.annotations ?? {});

/** Passes an event that all of `predicates` pass. It stops at the first that does not. */
export function and<T = KubeObject>(...predicates: Predicate<T>[]): Predicate<T> {
  return (event) => predicates.every((predicate) => predicate(event));
}

/** Passes an event that any of `predicates` passes. It stops at the first that does. */
export function or<T = KubeObject>(...predicates: Predicate<T>[]): Predicate<T> {
  return (event) => predicates.some((predicate) => predicate(event));
}

/** It inverts every event, so `not(labelsChanged)` passes no add, and no object is ever first reconciled. */
export function not<T = KubeObject>(predicate: Predicate<T>): Predicate<T> {
  return (event) => !predicate(event);
}
