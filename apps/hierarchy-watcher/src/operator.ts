import { sleep } from '#base';
import { Operator } from 'coppice/controller';
import { lead, type Environment } from 'coppice/kube';
import { admission } from './admission/webhooks.ts';
import { manage } from './reconcile/term.ts';
import { watcherName } from './names.ts';
import { openClusterState, type ClusterState } from './state/cluster-state.ts';

/** Short enough that a killed holder, even the only replica, leaves a gap below 10 s. */
const leaseMs = 6000;
/** How long a replica that cannot work yet keeps the Lease from one that may be able to. */
const patienceMs = 10_000;
const unread = 'the settings and the trees have not been read yet';

/** The watcher in `manage` mode. Every replica watches and admits; the holder of the Lease writes. */
export function manageOperator({ env }: { env: Environment }): Operator {
  const opened = Promise.withResolvers<ClusterState>();
  let problem: string | undefined = unread;
  const webhooks = admission(env, opened.promise);

  return new Operator({ name: watcherName, scope: [], env, webhooks })
    .readyWhen(() => problem)
    .task(async (runtime) => {
      // The campaign begins at once, so that a dead holder's Lease runs out while the lists are made.
      const opening = openClusterState(runtime);
      const campaign = lead({ ...runtime, durationMs: leaseMs }, async (term) => {
        const late = sleep(runtime.telemetry.clock, patienceMs, term.signal);
        const state = await Promise.race([opening, late]);
        if (!state) throw new Error(unread);
        await manage(state, runtime, term);
      });
      await using state = await opening;
      opened.resolve(state);
      problem = undefined;
      await campaign;
    });
}
