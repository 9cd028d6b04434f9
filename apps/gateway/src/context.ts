import type { KubeClient } from 'coppice/kube';
import type { Telemetry } from 'coppice/telemetry';
import type { Limits } from './limits.ts';
import type { Counters } from './metrics.ts';

/** What every part of one gateway is given. */
export interface Context extends Telemetry {
  /** Has the operator's own credentials. */
  readonly client: KubeClient;
  readonly limits: Limits;
  readonly counters: Counters;
}
