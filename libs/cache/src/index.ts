export { Cache } from './cache.ts';
export type { CacheEvent, EventHandler } from './event.ts';
export type { Informer, Registration } from './informer.ts';
export type { Parking, StateListener } from './kind-cache.ts';
export type { UnsyncedStream } from './metrics.ts';
export { allNamespaces, type Namespaces } from './namespaces.ts';
export type { Index } from './object-index.ts';
export type * from './options.ts';
export { CacheError, type StreamState } from './state.ts';
export { versionPrecedes, versionReaches } from './version.ts';

/** @internal */
export type { Reader, WatchedKind } from './cache.ts';
/** @internal */
export { undivided, type Shard } from './shard.ts';
/** @internal */
export { isStub, type KeepWhole } from './stub.ts';
/** @internal */
export { readingFor } from './reading-namespace.ts';
/** @internal */
export { appliedFieldsOf } from './prepare.ts';
