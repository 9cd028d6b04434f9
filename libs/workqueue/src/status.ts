import type { Metrics } from 'coppice/telemetry';
import type { QueueId } from './identity.ts';
import { labelsOf, queueLabels } from './metrics.ts';

/** The state of a whole queue, across its replicas. */
export interface QueueStatus extends QueueId {
  /** Keys that are ready to run. */
  depth: number;
  /** How long the oldest of them has waited, or 0. */
  oldestWaitingMs: number;
  running: number;
  /** Keys that will be queued when a timer fires, retries among them. */
  delayed: number;
  /** Keys whose last run failed. */
  failing: number;
  /** How long the one that has failed longest has been failing, or 0. */
  oldestFailingMs: number;
  /** Workers that were heard from in the last 10 s, and the slots of those not stopping. */
  workers: number;
  slots: number;
  paused: boolean;
  /** The tenants with the most waiting keys, the largest first: ten at most. */
  backlogs: { tenant: string; depth: number }[];
}

export const backlogsReported = 10;

const gauges: [name: string, help: string, read: (status: QueueStatus) => number][] = [
  ['workqueue_depth', 'Keys that are ready to run.', (s) => s.depth],
  [
    'workqueue_oldest_waiting_seconds',
    'How long the oldest ready key has waited.',
    (s) => s.oldestWaitingMs / 1000,
  ],
  ['workqueue_running_keys', 'Keys that are running.', (s) => s.running],
  ['workqueue_delayed_keys', 'Keys that wait for a timer.', (s) => s.delayed],
  ['workqueue_failing_keys', 'Keys whose last run failed.', (s) => s.failing],
  [
    'workqueue_oldest_failing_seconds',
    'How long the longest-failing key has gone without a success.',
    (s) => s.oldestFailingMs / 1000,
  ],
  ['workqueue_workers', 'Live workers.', (s) => s.workers],
  [
    'workqueue_slots',
    'The summed concurrency of the live workers that are not stopping.',
    (s) => s.slots,
  ],
  ['workqueue_paused', '1 while the queue is paused.', (s) => Number(s.paused)],
];

/** Exports the statuses that `read` gives. The gauges of one scrape share one call. */
export function exportStatuses(metrics: Metrics, read: () => Promise<QueueStatus[]>): Disposable {
  let reading: Promise<QueueStatus[]> | undefined;
  const statuses = () => (reading ??= read().finally(() => (reading = undefined)));
  const exported = new DisposableStack();
  for (const [name, help, valueOf] of gauges) {
    exported.use(
      metrics.gauge({ name, help, labels: queueLabels }, async (set) => {
        for (const status of await statuses()) set(labelsOf(status), valueOf(status));
      }),
    );
  }
  exported.use(
    metrics.gauge(
      {
        name: 'workqueue_tenant_depth',
        help: `Ready keys of each of the ${backlogsReported} tenants that have the most.`,
        labels: [...queueLabels, 'tenant'],
      },
      async (set) => {
        for (const status of await statuses()) {
          for (const { tenant, depth } of status.backlogs) {
            set({ ...labelsOf(status), tenant }, depth);
          }
        }
      },
    ),
  );
  return exported;
}
