import type { CountedCause, RecordedWrite } from 'coppice/workqueue';
import { age, asText, duration } from '../output.ts';
import type { Forced } from './force.ts';
import type { LoopReport } from './loop.ts';
import type { ControllerReport, Report, ReportedRun } from './report.ts';
import { describeObject } from './target.ts';

type Line = string | false | undefined;

const waits: Record<NonNullable<ReportedRun['waitedFor']>, string> = {
  pause: 'while the queue was paused',
  worker: 'for a worker',
  'previous-run': 'for its previous run',
  'tenant-backlog': "behind its tenant's other keys",
  'low-priority': 'at low priority',
  slot: 'for a free slot',
};

/** Each line is escaped as a whole, so that no name or error can pass for another line. */
const asPage = (lines: Line[]) =>
  lines.flatMap((line) => (typeof line === 'string' ? asText(line) : [])).join('\n');
const words = (...parts: Line[]) => parts.filter(Boolean).join(' ');

/** A report, for people. */
export function describeReport({ object, message, controllers }: Report): string {
  return asPage([
    words(describeObject(object), !object.exists && '(does not exist)'),
    ...(message === undefined ? [] : ['', `no-controller: ${message}`]),
    ...controllers.flatMap((it) => ['', ...controllerLines(it)]),
  ]);
}

/** One line for each controller that was asked to run the object. */
export function describeForced({ controllers }: Forced): string {
  return asPage(
    controllers.map((it) =>
      words(`${nameOf(it)}:`, it.queued ? 'queued.' : 'not queued.', it.message),
    ),
  );
}

function nameOf({ queue, operatorNamespace }: { queue: string; operatorNamespace?: string }) {
  return operatorNamespace ? `${queue} in ${operatorNamespace}` : queue;
}

function controllerLines(report: ControllerReport): Line[] {
  const { reason, message, paused, causes, loop, runs } = report;
  const isPauseUnsaid = paused && reason !== 'paused' && reason !== 'no-worker';
  return [
    `${nameOf(report)}: ${reason}`,
    `  ${message}`,
    isPauseUnsaid && '  The queue is paused, so its next run would wait.',
    loop && `  ${describeLoop(loop)}`,
    ...causes.map((it) => `  Queued by  ${describeCause(it)}`),
    ...runs.flatMap((it) => ['', ...runLines(it)]),
  ];
}

function describeLoop({ type, object, writers = [] }: LoopReport): string {
  if (type === 'own-writes')
    return `Loop: each run changes ${object}, which queues the next. Write only what differs, or add a predicate.`;
  const known =
    writers.length > 0 && `Its field managers, the latest first: ${writers.join(', ')}.`;
  return words(
    `Loop: another writer keeps changing ${object}, and each run changes it back.`,
    known,
  );
}

function runLines(run: ReportedRun): Line[] {
  const { result, reason, requeueAfterMs, waitedFor, moreCauses, moreWrites, traceId } = run;
  const ago = age(Math.max(Date.now() - Date.parse(run.startedAt), 0));
  const outcome = words(result, reason && `(${reason})`);
  const field = (name: string, value: string) => `    ${name.padEnd(11)}${value}`;
  return [
    `  ${ago} ago: ${outcome} after ${duration(run.durationMs)} on ${run.replica}`,
    ...run.causes.map((it) => field('Queued by', describeCause(it))),
    Boolean(moreCauses) && field('Queued by', `${moreCauses ?? 0} more`),
    field('Waited', words(duration(run.waitedMs), waitedFor && waits[waitedFor])),
    ...run.writes.map((it) => field('Wrote', describeWrite(it))),
    Boolean(moreWrites) && field('Wrote', `${moreWrites ?? 0} more`),
    requeueAfterMs !== undefined && field('Next in', duration(requeueAfterMs)),
    traceId && field('Trace', traceId),
  ];
}

const pathOf = ({ namespace, name }: { namespace?: string; name?: string }) =>
  [namespace, name].filter(Boolean).join('/');

function describeCause(cause: CountedCause): string {
  const { type, verb, kind, count } = cause;
  return words(
    type !== 'event' && type,
    verb,
    kind,
    pathOf(cause),
    count > 1 && `(${count} times)`,
  );
}

function describeWrite(write: RecordedWrite): string {
  const { verb, kind, subresource } = write;
  return words(verb, kind, pathOf(write), subresource && `(${subresource})`);
}
