import type { allNamespaces } from 'coppice/cache';
import type { Environment, KubeClient } from 'coppice/kube';
import type { RedisConnection } from 'coppice/redis';
import type { Telemetry } from 'coppice/telemetry';

/**
 * The namespaces to work in. A map gives each namespace's tenant; otherwise each namespace is its
 * own. An empty list is no namespace at all: only `allNamespaces` is the whole cluster.
 */
export type Scope =
  typeof allNamespaces | readonly string[] | ReadonlySet<string> | ReadonlyMap<string, string>;

/** A scope that has been checked: the whole cluster, or each namespace with its tenant. */
export type ResolvedScope = typeof allNamespaces | ReadonlyMap<string, string>;

/**
 * A scope that is fixed, or that changes. Each value is the whole scope, not a difference. While
 * a source does not know the scope it yields nothing, and if it ends, its last value stands.
 */
export type ScopeSource =
  Scope | AsyncIterable<Scope> | ((context: ScopeContext) => AsyncIterable<Scope>);

/** What a scope source is given to find the scope with. */
export interface ScopeContext {
  readonly client: KubeClient;
  /** The operator's own namespace. */
  readonly namespace: string;
  readonly env: Environment;
  readonly redis?: RedisConnection;
  readonly telemetry: Telemetry;
  /** Aborts when the scope is no longer wanted. The source must then close what it opened. */
  readonly signal: AbortSignal;
}
