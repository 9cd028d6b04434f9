import type { KubeClient } from 'coppice/kube';
import type { Telemetry } from 'coppice/telemetry';
import type { Run } from 'coppice/workqueue';
import type { StatusWriter } from './status-writer.ts';
import type { ClusterState } from '../state/cluster-state.ts';

/** What the reconcilers work with. */
export interface Parts {
  /** It reads from the server. */
  readonly client: KubeClient;
  readonly view: ClusterState;
  readonly status: StatusWriter;
  readonly telemetry: Telemetry;
}

/** A client that starts no write once `run` may have lost its key. */
export function clientFor({ client }: Parts, run: Run): KubeClient {
  return client.with({ signal: run.signal, beforeWrite: () => run.assertHeld() });
}
