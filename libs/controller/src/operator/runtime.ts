import type { Cache } from 'coppice/cache';
import type { EventDetails, KubeClient, KubeObject } from 'coppice/kube';
import type { RedisConnection } from 'coppice/redis';
import type { ScopeUpdate } from 'coppice/sources';
import type { Telemetry } from 'coppice/telemetry';
import type { QueueBackend } from 'coppice/workqueue';
import type { Shard } from '../sharding/options.ts';

/** The parts of a running operator, for work that is not a reconcile. */
export interface Runtime {
  readonly name: string;
  /** Where the operator itself runs, and keeps its Leases. */
  readonly namespace: string;
  /** It reads from the server. */
  readonly client: KubeClient;
  /** Its namespaces follow the operator's scope, or with sharding, this replica's part of it. */
  readonly cache: Cache;
  /**
   * `cache` itself, unless that is divided: then a second cache, of the whole scope. It is for a
   * webhook or a leader's task that must see every tenant, and costs only what is watched through it.
   */
  readonly scopeCache: Cache;
  readonly shard: Shard;
  readonly queues: QueueBackend;
  readonly redis?: RedisConnection;
  /** `record` returns at once. A repeat raises the count of the Event that there is. */
  readonly events: { record(object: KubeObject, details: EventDetails): void };
  readonly telemetry: Telemetry;
  /** Aborts when the operator begins to stop. */
  readonly signal: AbortSignal;
  /** The tenant that the scope gives for `namespace`, or else the namespace itself. */
  readonly tenantOf: (namespace: string) => string;
  /** Calls `listener` with each change of scope, which the cache and `tenantOf` have by then. */
  readonly onScopeChange: (listener: (update: ScopeUpdate) => void) => Disposable;
}
