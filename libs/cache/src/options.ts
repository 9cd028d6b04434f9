import type { KubeClient, Selector } from 'coppice/kube';
import type { Telemetry } from 'coppice/telemetry';
import type { Namespaces } from './namespaces.ts';
import type { Shard } from './shard.ts';
import type { KeepWhole } from './stub.ts';

export interface CacheOptions {
  client: KubeClient;
  /** The scope to begin with: no namespaces by default. */
  namespaces?: Namespaces;
  /** Lists in flight at once: 16 by default. Slow ones make way, up to four times as many. */
  listConcurrency?: number;
  /** Objects fetched a request: 500 by default. */
  pageSize?: number;
  /**
   * The heap that one tenant's objects may take, as the cache estimates it: 256 MiB by default, or half
   * of `totalBytes` if that is less. Past it, the kind and namespace in which the tenant has the most
   * is parked, until it fits again.
   */
  tenantBytes?: number;
  /**
   * The same for all tenants together. Past it, the tenant with the most is parked first. By default
   * the caches of a process share half of its heap's limit, unless `tenantBytes` is more than that.
   */
  totalBytes?: number;
  /** Each namespace is its own tenant by default. It must not throw. */
  tenantOf?: (namespace: string) => string;
  /** The default for each watch's `parkable`. */
  parkable?: boolean;
  telemetry?: Partial<Telemetry>;
  /** @internal */
  shard?: Shard;
}

export interface WatchOptions<T> {
  /** An object that stops matching the selectors is reported as deleted, as the server does. */
  labelSelector?: Selector;
  fieldSelector?: string;
  /** Keeps only `apiVersion`, `kind` and `metadata`, and fetches no more. */
  metadataOnly?: boolean;
  /**
   * Trims each object before it is kept. Its identity, versions and deletion time stay, and so do its
   * owners and finalizers unless the result has lists of its own.
   */
  transform?: (object: T) => T;
  /** Lists and watches with this client, in place of the cache's. It must lead to the same cluster. */
  client?: KubeClient;
  /** They are dropped by default, being often half of an object. */
  keepManagedFields?: boolean;
  /**
   * With false, the objects count against no budget and are never parked. It is for a kind that
   * something must never lose sight of, and whose size you bound in another way.
   */
  parkable?: boolean;
  /**
   * Chooses the objects to keep. Of the others a stub is kept, which handlers, `get` and `list` give
   * as it is, and for which `getFresh` and `listFresh` ask the server. Informers that share watches
   * get all that any of them needs.
   *
   * @internal
   */
  keepWhole?: KeepWhole;
  /** Gives handlers an `update` for every object about this often. Off by default. */
  resyncMs?: number;
  /**
   * Watches only these of the cache's namespaces. The informer's `setNamespaces`, `addNamespace`
   * and `removeNamespace` change the list.
   */
  namespaces?: readonly string[] | ReadonlySet<string>;
}

export interface ReadOptions {
  /** All of the informer's namespaces by default. */
  namespace?: string;
  labelSelector?: Selector;
}

/** Where a read from the cache looks: in all of the informer's namespaces by default. */
export interface ReadScope {
  namespace?: string;
  /**
   * Only this tenant's namespaces. The read throws if the scope has none. It is ignored beside
   * `namespace`, and for a cluster-scoped kind.
   */
  tenant?: string;
  /** Leaves out the namespaces that this replica cannot read, where the read would throw. */
  partial?: boolean;
}

/** How fresh a read must be. */
export interface Freshness {
  /** The resource version, of this kind, that the answer must reflect. Any will do by default. */
  version?: string;
  /** How long to wait for the watch to catch up before asking the server: 100 ms by default. */
  waitMs?: number;
  signal?: AbortSignal;
}

export interface WaitOptions {
  /** All of the informer's namespaces by default. */
  namespace?: string;
  /** Ends the wait, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

export interface VersionWaitOptions extends WaitOptions {
  /** There is no limit by default. */
  timeoutMs?: number;
}
