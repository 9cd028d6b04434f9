import { shortList } from '#base';
import type { ReplicaAnswer } from 'coppice/controller';
import type { KubeClient, ObjectName } from 'coppice/kube';
import type { CountedCause, RunRecord } from 'coppice/workqueue';
import { connect } from '../cluster.ts';
import { openControllers, type ControllerFacts } from './controllers.ts';
import { findLoop, type LoopReport } from './loop.ts';
import { findTarget, parseTarget, type ObjectFlags, type Target } from './target.ts';
import { verdictOf, type Verdict } from './verdict.ts';

/** A run as the history has it, less the notes that the operator keeps for itself. */
export interface ReportedRun extends Omit<RunRecord, 'notes' | 'startedAt'> {
  startedAt: string;
  traceId?: string;
}

export interface ControllerReport extends Verdict {
  queue: string;
  operatorNamespace?: string;
  tenant?: string;
  paused: boolean;
  /** What has queued the run that is in progress or to come. */
  causes: CountedCause[];
  loop?: LoopReport;
  replicas: ReplicaAnswer[];
  /** The newest first. */
  runs: ReportedRun[];
}

/** What `coppice why` prints. */
export interface Report {
  object: ObjectName & { apiVersion: string; kind: string; exists: boolean };
  /** Set only if no controller was found. */
  reason?: 'no-controller';
  message?: string;
  controllers: ControllerReport[];
}

/** Rejects if the object's kind, the object or Redis cannot be read. */
export async function why(
  first: string,
  second: string | undefined,
  flags: ObjectFlags,
): Promise<Report> {
  const named = parseTarget(first, second);
  await using client = await connect(flags);
  const target = await findTarget(client, named, flags.namespace);
  await using found = await openControllers(client, target, flags);
  const { apiVersion, kind } = target.resource;
  const exists = target.object !== undefined;
  const object = { apiVersion, kind, ...target.key, exists };
  const controllers = await Promise.all(found.facts.map((it) => reportOf(client, it, exists)));
  if (controllers.length > 0) return { object, controllers };
  const message = noController(target, found.unidentified);
  return { object, reason: 'no-controller', message, controllers };
}

/** Says that Redis knows of no controller of the target's kind, and what that can mean. */
export function noController({ resource }: Target, unidentified: readonly string[]): string {
  const candidates =
    unidentified.length > 0
      ? ` It may be one of these, which have no worker or cannot be read: ${shortList(unidentified)}.`
      : '';
  return (
    `No queue in this Redis says that it is for the kind ${resource.kind}.${candidates} ` +
    'An operator with no REDIS_URL, like the hierarchy watcher, keeps its queue in its own memory: ' +
    "see the object's Events and the operator's log. For a keyed controller, give --queue."
  );
}

async function reportOf(
  client: KubeClient,
  facts: ControllerFacts,
  exists: boolean,
): Promise<ControllerReport> {
  const { queue, key, answers = [] } = facts;
  const now = Date.now();
  return {
    queue: queue.name,
    operatorNamespace: queue.namespace,
    ...verdictOf(facts, exists, now),
    tenant: answers[0]?.tenant ?? key.tenant,
    paused: queue.paused,
    causes: [...(key.running?.causes ?? []), ...(key.waiting?.causes ?? [])],
    loop: await findLoop(client, key.runs, now),
    replicas: answers,
    runs: key.runs.map(({ notes, startedAt, ...run }) => ({
      startedAt: new Date(startedAt).toJSON(),
      ...run,
      traceId: notes?.traceId,
    })),
  };
}
