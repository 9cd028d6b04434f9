import type { FailingKey, QueueStatus, RunningKey, TerminalKey } from 'coppice/workqueue';
import { age, table } from '../output.ts';
import type { DiagnosedQueue, UnreadableQueue } from './diagnose.ts';

/** What `coppice queues show` gives. */
export interface QueueDetails extends DiagnosedQueue {
  runningKeys: RunningKey[];
  failingKeys: FailingKey[];
  terminalKeys: TerminalKey[];
}

const figures = ['DEPTH', 'OLDEST', 'RUNNING', 'DELAYED', 'FAILING', 'TERMINAL', 'WORKERS'];
/** For this long, a loss of data is worth a mention. */
const recentLossMs = 900_000;

/** One row for each queue. */
export function queueTable(queues: (DiagnosedQueue | UnreadableQueue)[]): string {
  const rows = table(
    ['QUEUE', ...figures, 'NAMESPACE', 'STATE'],
    queues.map((queue) => [
      queue.name,
      ...(queue.state === 'unreadable' ? figures.map(() => '-') : figuresOf(queue)),
      queue.namespace ?? '-',
      queue.advice ? `${queue.state}: ${queue.advice}` : queue.state,
    ]),
  );
  const lostMs = queues.reduce(
    (latest, it) =>
      Math.min(latest, (it.state === 'unreadable' ? undefined : it.sinceDataLossMs) ?? latest),
    Infinity,
  );
  if (lostMs > recentLossMs) return rows;
  return `${rows}\n\nRedis lost data ${age(lostMs)} ago. Each running operator queues its keys again.`;
}

function figuresOf(queue: QueueStatus) {
  const { depth, oldestWaitingMs, running, delayed, failing, terminal, workers } = queue;
  const oldest = depth > 0 ? age(oldestWaitingMs) : '-';
  return [depth, oldest, running, delayed, failing, terminal, workers];
}

/** One queue's row, its largest backlogs, and its running, failing and terminal keys. */
export function queueDetails(queue: QueueDetails): string {
  const waiting = queue.backlogs.map(({ tenant, depth }) => [tenant, depth]);
  const runs = queue.runningKeys.map((it) => [it.key, it.tenant, it.replica || '-', age(it.forMs)]);
  const failures = queue.failingKeys.map((key) => [
    ...[key.key, key.tenant, key.failures, age(key.failingForMs)],
    ...[age(key.retryInMs) + (key.quarantined ? ' (quarantined)' : ''), key.error],
  ]);
  const terminal = queue.terminalKeys.map((it) => [it.key, it.tenant, age(it.agoMs), it.error]);
  const advice = queue.advice?.replace(/(; )?run "coppice queues show \S+"$/, '');
  return [
    queueTable([{ ...queue, advice }]),
    ...section(['TENANT', 'WAITING'], waiting),
    ...section(['RUNNING KEY', 'TENANT', 'REPLICA', 'AGE'], runs),
    ...section(['KEY', 'TENANT', 'FAILURES', 'FOR', 'RETRY IN', 'ERROR'], failures),
    ...remainder(failures.length, queue.failing, 'failing'),
    ...section(['TERMINAL KEY', 'TENANT', 'AGE', 'ERROR'], terminal),
    ...remainder(terminal.length, queue.terminal, 'terminal'),
  ].join('\n\n');
}

function section(headings: string[], rows: (string | number)[][]): string[] {
  return rows.length > 0 ? [table(headings, rows)] : [];
}

function remainder(shown: number, total: number, what: string): string[] {
  return total > shown ? [`These are the ${shown} oldest of ${total} ${what} keys.`] : [];
}
