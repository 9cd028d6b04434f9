import type { CacheEvent, Informer, WatchOptions } from 'coppice/cache';
import {
  controllerOf,
  groupOf,
  keyOf,
  type Kind,
  type KindRef,
  type KubeObject,
  type ObjectName,
  type Unstructured,
} from 'coppice/kube';
import type { Logger } from 'coppice/telemetry';
import { MapperInformers, type MapperCache } from './mapper-cache.ts';
import type { Predicate } from './predicates.ts';
import type { EnqueueOptions, Source, SourceContext } from './source.ts';
import { versionsOf } from './streams.ts';

/** Gives the objects to reconcile when `object` changes. It must not wait for anything. */
export type Mapper<T> = (object: T, cache: MapperCache) => readonly ObjectName[];

export interface KindSourceOptions<T> extends WatchOptions<T> {
  /** Every event passes by default. */
  when?: Predicate<T>;
}

/**
 * Watches `kind`, and reconciles the objects that `map` names: for an update, before and after. An
 * error from `map` or `when` is logged. That call of `map` then names nothing, and `when` passes.
 */
export function watches<T extends KubeObject = Unstructured>(
  kind: KindRef<T>,
  map: Mapper<T>,
  { when, ...options }: KindSourceOptions<T> = {},
): Source {
  return (context) => {
    const stack = new DisposableStack();
    const informer = stack.use(context.cache.watch(kind, options));
    const others = stack.use(new MapperInformers(context.cache));
    enqueueEvents(informer, context, {
      map: (object, mapAgain) => map(object, others.cacheFor(mapAgain)),
      when,
    });
    return stack;
  };
}

/** Like a `Mapper`. It can call `mapAgain` later, to have the same event mapped once more. */
type EventMapper<T> = (object: T, mapAgain: () => void) => readonly ObjectName[];

/** Enqueues what `map` names for each of an informer's events. An eviction is no cause for work. */
export function enqueueEvents<T extends KubeObject>(
  informer: Informer<T>,
  { enqueue, telemetry }: Pick<SourceContext, 'enqueue' | 'telemetry'>,
  { map, when }: { map: EventMapper<T>; when?: Predicate<T> },
): Disposable {
  const targetsOf = (object: T, event: CacheEvent<T>) => {
    try {
      return map(object, () => enqueueTargets(event));
    } catch (err) {
      telemetry.log.error({ err, object: keyOf(object.metadata) }, 'a mapper failed');
      return [];
    }
  };
  function enqueueTargets(event: CacheEvent<T>): void {
    const states = event.type === 'update' ? [event.old, event.object] : [event.object];
    const targets = states.flatMap((object) => targetsOf(object, event));
    const options = optionsFor(event, informer);
    const distinct = new Map(targets.map((it) => [`${it.namespace ?? ''}/${it.name}`, it]));
    for (const target of distinct.values()) enqueue(target, options);
  }
  return informer.addEventHandler((event) => {
    if (event.type !== 'evict' && passes(when, event, telemetry.log)) enqueueTargets(event);
  });
}

/** Asks `when`. If that throws, the event passes: a run too many is better than one too few. */
export function passes<T extends KubeObject>(
  when: Predicate<T> | undefined,
  event: CacheEvent<T>,
  log: Logger,
): boolean {
  try {
    return when?.(event) !== false;
  } catch (err) {
    log.error({ err, key: keyOf(event.object.metadata) }, 'a predicate failed; reconciling anyway');
    return true;
  }
}

/** Maps an object to its controller, if that is of the kind `owner`, in whatever version. */
export function toOwner(owner: Kind<KubeObject>): (object: KubeObject) => ObjectName[] {
  return (object) => {
    const reference = controllerOf(object);
    const ours =
      reference?.kind === owner.kind && groupOf(reference.apiVersion) === groupOf(owner.apiVersion);
    return ours ? [{ namespace: object.metadata.namespace, name: reference.name }] : [];
  };
}

function optionsFor<T extends KubeObject>(
  event: CacheEvent<T>,
  informer: Informer<T>,
): EnqueueOptions {
  const { kind, metadata } = event.object;
  const { namespace, name, uid = '' } = metadata;
  const { type: verb, version } = event;
  if (event.type === 'update' && event.old === event.object)
    return { priority: 'low', cause: { type: 'resync', kind, namespace, name } };
  const versions = versionsOf(informer, namespace, version);
  if (event.initial)
    return { versions, initial: true, cause: { type: 'first-list', kind, namespace, name } };
  const cause = { type: 'event', verb, kind, namespace, name, version };
  // Each replica sees the same event, and only the first to add it counts. A deletion found by a
  // relist has no version of its own to know it by.
  const named = !(event.type === 'delete' && event.inferred);
  return named ? { versions, cause, event: `${uid}@${version}` } : { versions, cause };
}
