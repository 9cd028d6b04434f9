import type { FailingKey, QueueStatus } from 'coppice/workqueue';
import { age, table } from '../output.ts';

const longWaitMs = 60_000;

/** Why a queue is not getting through its work, as far as its figures show. */
export function diagnose(queue: QueueStatus): string {
  const { depth, workers, running, slots, failing, oldestWaitingMs } = queue;
  if (queue.paused) return `paused; run: coppice queues resume ${queue.name}`;
  if (workers === 0) {
    return depth > 0 ? "stuck: no live worker; start the operator's pods" : 'no live worker';
  }
  if (oldestWaitingMs > longWaitMs) {
    return running >= slots
      ? 'behind: every slot is busy; add replicas, or look for slow reconciles'
      : "behind with slots free: one tenant's backlog, or workers that take nothing";
  }
  return failing > 0 ? `failing; run: coppice queues show ${queue.name}` : 'ok';
}

export function queueTable(queues: QueueStatus[]): string {
  return table(
    ['QUEUE', 'DEPTH', 'OLDEST', 'RUNNING', 'DELAYED', 'FAILING', 'WORKERS', 'STATE'],
    queues.map((queue) => [
      ...[queue.name, queue.depth, queue.depth > 0 ? age(queue.oldestWaitingMs) : '-'],
      ...[queue.running, queue.delayed, queue.failing, queue.workers, diagnose(queue)],
    ]),
  );
}

export function queueDetails(queue: QueueStatus & { failingKeys: FailingKey[] }): string {
  const { backlogs, failingKeys, failing } = queue;
  const waiting = backlogs.map(({ tenant, depth }) => [tenant, depth]);
  const failures = failingKeys.map((key) => [
    ...[key.key, key.tenant, key.failures, age(key.failingForMs)],
    ...[age(key.retryInMs) + (key.quarantined ? ' (quarantined)' : ''), key.error],
  ]);
  return [
    queueTable([queue]),
    waiting.length > 0 && table(['TENANT', 'WAITING'], waiting),
    failures.length > 0 &&
      table(['KEY', 'TENANT', 'FAILURES', 'FOR', 'RETRY IN', 'ERROR'], failures),
    failing > failures.length &&
      `These are the ${failures.length} oldest of ${failing} failing keys.`,
  ]
    .filter(Boolean)
    .join('\n\n');
}
