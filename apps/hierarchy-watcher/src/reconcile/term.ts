import { once } from 'node:events';
import type { Runtime } from 'coppice/controller';
import { ValidatingWebhookConfiguration, type Term, type Write } from 'coppice/kube';
import { memoryQueues, type QueueBackend } from 'coppice/workqueue';
import { webhookConfigurationName } from '../names.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import type { PendingNamespaces } from './anchors.ts';
import { reconcileConfiguration, reconcileWebhookRules } from './configuration.ts';
import { feedTree } from '../feed.ts';
import { exportGauges } from './metrics.ts';
import { reconcileNamespace } from './namespace.ts';
import { WarningEvents, repeatMs } from './warnings.ts';
import { isStale, type NamespaceRun } from './run.ts';
import { queueChanges } from './sources.ts';

interface Context {
  state: ClusterState;
  /** Its client writes only while the term lasts. */
  runtime: Runtime;
  queues: QueueBackend;
  stack: AsyncDisposableStack;
}

const backoff = { baseMs: 20, maxMs: 30_000 };
const concurrency = 16;
/** The wait after a write that lost a race, in case no event follows. */
const staleRetryMs = 1000;
/** How long the counts in the HNCConfiguration may lag. */
const recountMs = 2000;

/**
 * Manages the trees for one term. There is one writer, so that no replica whose cache is behind can
 * undo another's work, and its queue is in memory, so that subnamespaces never wait for Redis.
 */
export async function manage(state: ClusterState, base: Runtime, term: Term): Promise<void> {
  const { signal } = term;
  const client = base.client.with({ signal, beforeWrite: () => term.assertHeld() });
  const runtime = { ...base, client };
  await using stack = new AsyncDisposableStack();
  const queues = stack.use(memoryQueues({ lease: false, telemetry: runtime.telemetry }));
  stack.use(feedTree(state.trees, runtime, term));
  manageConfiguration({ state, runtime, queues, stack });
  manageNamespaces({ state, runtime, queues, stack });
  if (!signal.aborted) await once(signal, 'abort');
}

function manageNamespaces({ state, runtime, queues, stack }: Context): void {
  const { telemetry } = runtime;
  const queue = queues.queue(`${runtime.name}.namespaces`, { backoff });
  const warningEvents = new WarningEvents(runtime);
  const pending: PendingNamespaces = new Map();

  async function run({ key: name }: { key: string }) {
    const writes: Write[] = [];
    const client = runtime.client.with({ afterWrite: (write) => writes.push(write) });
    const { forest } = state.trees;
    const run: NamespaceRun = {
      name,
      state,
      client,
      telemetry,
      forest,
      anchors: forest.records.anchorsNamed(name),
      isNew: false,
      warnings: [],
      errors: [],
    };
    try {
      await reconcileNamespace(run, pending);
      // The next pass must not mistake a cache that is behind these writes for work undone.
      await Promise.allSettled(
        writes.flatMap((write) => [state.trees.catchUp(write), state.objects.catchUp(write)]),
      );
    } finally {
      pending.delete(name);
    }
    warningEvents.post(name, run.warnings);
    for (const error of run.errors) if (!isStale(error)) throw error;
    if (run.errors.length > 0) return { requeueAfterMs: staleRetryMs };
    return {
      requeueAfterMs: run.requeueAfterMs ?? (run.warnings.length > 0 ? repeatMs : undefined),
    };
  }

  stack.use(exportGauges(telemetry.metrics, state, warningEvents));
  stack.use(queue.work(run, { concurrency }));
  stack.use(queueChanges(state, queue));
}

function manageConfiguration({ state, runtime: { name, client }, queues, stack }: Context): void {
  const queue = queues.queue(`${name}.configuration`, { backoff });
  const webhooks = stack.use(
    state.cluster.watch(ValidatingWebhookConfiguration, {
      fieldSelector: `metadata.name=${webhookConfigurationName}`,
    }),
  );

  async function run({ key }: { key: string }) {
    try {
      if (key === 'status') await reconcileConfiguration(state, client);
      for (const it of key === 'rules' ? webhooks.list({ partial: true }) : []) {
        await reconcileWebhookRules(it, state.configuration.resolution, client);
      }
      return undefined;
    } catch (error) {
      if (!isStale(error)) throw error;
      return { requeueAfterMs: staleRetryMs };
    }
  }

  const addBoth = () => ['rules', 'status'].forEach((key) => queue.add(key));
  const recount = () => queue.addAfter('status', recountMs);
  stack.use(queue.work(run, { concurrency: 2 }));
  stack.use(webhooks.addEventHandler(() => queue.add('rules')));
  stack.use(
    state.configuration.changes.add((isResolution) => (isResolution ? addBoth() : recount())),
  );
  stack.use(state.objects.changes.add(recount));
  stack.use(state.trees.changes.add(recount));
  stack.use(state.trees.resets.add(recount));
  addBoth();
}
