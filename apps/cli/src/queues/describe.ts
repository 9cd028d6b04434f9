import type { FailingKey, QueueId, QueueStatus } from 'coppice/workqueue';
import { age, table } from '../output.ts';

const longWaitMs = 60_000;

/** A queue's figures, with what they show of why it is not getting through its work. */
export interface DiagnosedQueue extends QueueStatus {
  state: 'ok' | 'paused' | 'stuck' | 'no-worker' | 'behind' | 'failing';
  advice?: string;
}

/** A queue whose figures cannot be read. */
export interface UnreadableQueue extends QueueId {
  state: 'unreadable';
  advice: string;
}

/** Adds the state and advice to a status. `name` is what the advice calls the queue. */
export function diagnosed(queue: QueueStatus, name: string): DiagnosedQueue {
  return { ...queue, ...diagnose(queue, name) };
}

function diagnose(queue: QueueStatus, name: string): Pick<DiagnosedQueue, 'state' | 'advice'> {
  const { depth, workers, running, slots, failing, oldestWaitingMs } = queue;
  if (queue.paused) return { state: 'paused', advice: `run "coppice queues resume ${name}"` };
  if (workers === 0) {
    const advice = "no live worker; start the operator's pods";
    return { state: depth > 0 ? 'stuck' : 'no-worker', advice };
  }
  if (oldestWaitingMs > longWaitMs) {
    const advice =
      running >= slots
        ? 'every slot is busy; add replicas, or look for slow reconciles'
        : "slots are free; it is one tenant's backlog, or the workers take nothing";
    return { state: 'behind', advice };
  }
  if (failing > 0) return { state: 'failing', advice: `run "coppice queues show ${name}"` };
  return { state: 'ok' };
}

/** One row for each queue. */
export function queueTable(queues: (DiagnosedQueue | UnreadableQueue)[]): string {
  return table(
    ['QUEUE', 'DEPTH', 'OLDEST', 'RUNNING', 'DELAYED', 'FAILING', 'WORKERS', 'NAMESPACE', 'STATE'],
    queues.map((queue) => [
      queue.name,
      ...(queue.state === 'unreadable' ? Array<string>(6).fill('-') : figuresOf(queue)),
      queue.namespace ?? '-',
      queue.advice ? `${queue.state}: ${queue.advice}` : queue.state,
    ]),
  );
}

function figuresOf({ depth, oldestWaitingMs, running, delayed, failing, workers }: QueueStatus) {
  return [depth, depth > 0 ? age(oldestWaitingMs) : '-', running, delayed, failing, workers];
}

/** One queue's row, its largest backlogs and its failing keys. */
export function queueDetails(queue: DiagnosedQueue & { failingKeys: FailingKey[] }): string {
  const { backlogs, failingKeys, failing } = queue;
  const waiting = backlogs.map(({ tenant, depth }) => [tenant, depth]);
  const failures = failingKeys.map((key) => [
    ...[key.key, key.tenant, key.failures, age(key.failingForMs)],
    ...[age(key.retryInMs) + (key.quarantined ? ' (quarantined)' : ''), key.error],
  ]);
  return [
    queueTable([queue.state === 'failing' ? { ...queue, advice: undefined } : queue]),
    waiting.length > 0 && table(['TENANT', 'WAITING'], waiting),
    failures.length > 0 &&
      table(['KEY', 'TENANT', 'FAILURES', 'FOR', 'RETRY IN', 'ERROR'], failures),
    failing > failures.length &&
      `These are the ${failures.length} oldest of ${failing} failing keys.`,
  ]
    .filter(Boolean)
    .join('\n\n');
}
