import type { Environment, KubeClient } from 'coppice/kube';
import type { ScopeSource } from 'coppice/sources';
import type { Telemetry } from 'coppice/telemetry';
import type { Webhooks } from '../webhook/index.ts';

export interface OperatorOptions {
  /** A DNS label. Processes with one name, on one Redis or in one namespace, are replicas. */
  name: string;
  /** The namespaces to work in. Nothing is reconciled until the source gives its first value. */
  scope: ScopeSource;
  /**
   * The process's environment by default. These are read: KUBECONFIG; POD_NAMESPACE, where Leases
   * are kept (else the kubeconfig's or the pod's); REDIS_URL (else the queue is in memory, behind a
   * Lease); LOG_LEVEL; and METRICS_ADDRESS (`:8080`, or `off`).
   */
  env?: Environment;
  /** A client of your own, which stays yours to close. */
  client?: KubeClient;
  /** By default: JSON lines on standard output, and a registry with the process's own metrics. */
  telemetry?: Partial<Telemetry>;
  /** Served before any cache starts, and until the last reconcile has ended. */
  webhooks?: Webhooks;
  /** How long stopping waits for reconciles before it aborts them: 20 s by default. */
  shutdownGraceMs?: number;
}
