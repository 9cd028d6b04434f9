import { shortList } from '#base';
import type { QueueId, QueueStatus, RunningKey } from 'coppice/workqueue';
import { age } from '../output.ts';

const longWaitMs = 60_000;
/** Far sooner than the alerts, since a person who asks wants the cause at once. */
const stallMs = 15_000;
/** A crash loop is over once no worker has died for longer than the kubelet's longest backoff. */
const crashLoop = { deaths: 3, overAfterMs: 360_000 };
const keysNamed = 3;

/** A queue's figures, with what they show of why it is not getting through its work. */
export interface DiagnosedQueue extends QueueStatus {
  state:
    | 'ok'
    | 'redis-full'
    | 'redis-refuses'
    | 'paused'
    | 'crash-loop'
    | 'unresponsive'
    | 'stuck'
    | 'no-worker'
    | 'hanging'
    | 'all-failing'
    | 'behind'
    | 'failing'
    | 'terminal';
  advice?: string;
}

/** A queue whose figures cannot be read. */
export interface UnreadableQueue extends QueueId {
  state: 'unreadable';
  advice: string;
}

/** What a diagnosis goes by, besides the queue's status. */
export interface Findings {
  /** What the advice calls the queue. */
  name: string;
  isRedisFull: boolean;
  /** The oldest first. */
  runningKeys: RunningKey[];
}

type Diagnosis = Pick<DiagnosedQueue, 'state' | 'advice'>;

/** Adds the state and advice to a status. Where several states apply, it gives the root cause. */
export function diagnosed(queue: QueueStatus, findings: Findings): DiagnosedQueue {
  const diagnosis =
    ofRedis(queue, findings) ??
    ofPause(queue, findings) ??
    ofWorkers(queue, findings) ??
    ofRuns(queue, findings);
  return { ...queue, ...diagnosis };
}

function ofRedis({ refusal }: QueueStatus, { isRedisFull }: Findings): Diagnosis | undefined {
  if (isRedisFull || refusal?.includes('OOM')) {
    const advice = 'Redis is out of memory and refuses new keys; raise its maxmemory';
    return { state: 'redis-full', advice };
  }
  return refusal === undefined ? undefined : { state: 'redis-refuses', advice: refusal };
}

function ofPause({ paused }: QueueStatus, { name }: Findings): Diagnosis | undefined {
  return paused ? { state: 'paused', advice: `run "coppice queues resume ${name}"` } : undefined;
}

function ofWorkers(queue: QueueStatus, findings: Findings): Diagnosis | undefined {
  const { workers, recentWorkerDeaths: deaths, sinceWorkerDeathMs = Infinity } = queue;
  if (
    deaths >= crashLoop.deaths &&
    deaths > workers &&
    sinceWorkerDeathMs < crashLoop.overAfterMs
  ) {
    const advice =
      `${deaths} workers have died in 15m, the last ${age(sinceWorkerDeathMs)} ago; ` +
      'see "kubectl logs --previous"';
    return { state: 'crash-loop', advice };
  }
  if (queue.unowned > 0 && workers > 0) {
    const advice =
      `${queue.unowned} keys wait in partitions that no replica has; if that lasts over 10s, ` +
      "see the pods' readiness and logs";
    return { state: 'stuck', advice };
  }
  if (workers > 0) return undefined;
  if (queue.silentWorkers > 0) {
    const advice =
      `no live worker; one fell silent without stopping${during(findings)}. If its pod is ` +
      'running, its event loop is blocked or it cannot reach Redis; if not, it was killed';
    return { state: 'unresponsive', advice };
  }
  const { depth, sinceDataLossMs: lostMs, sinceSuccessMs } = queue;
  const isSinceLoss = lostMs !== undefined && lostMs < (sinceSuccessMs ?? Infinity);
  const loss = isSinceLoss ? `, and Redis lost its data ${age(lostMs)} ago` : '';
  const advice = `no live worker${loss}; start the operator's pods`;
  return { state: depth > 0 ? 'stuck' : 'no-worker', advice };
}

function ofRuns(queue: QueueStatus, findings: Findings): Diagnosis {
  const { stalledMs = 0, running, failing, oldestWaitingMs } = queue;
  const show = `run "coppice queues show ${findings.name}"`;
  if (stalledMs > stallMs) {
    const stall = `no run has succeeded for ${age(stalledMs)}`;
    if (queue.oldestRunningMs > stallMs || queue.timedOut * 2 > failing) {
      return {
        state: 'hanging',
        advice: `${stall}; they hang or time out${during(findings)}; ${show}`,
      };
    }
    // If keys wait long while nothing runs, their failures are not what stops them.
    const broken = failing + queue.terminal;
    if (broken > 0 && (running > 0 || oldestWaitingMs < stallMs)) {
      return { state: 'all-failing', advice: `${stall}, and ${broken} keys have failed; ${show}` };
    }
  }
  if (oldestWaitingMs > longWaitMs) return { state: 'behind', advice: whyBehind(queue) };
  if (failing > 0) return { state: 'failing', advice: show };
  return queue.terminal > 0 ? { state: 'terminal', advice: show } : { state: 'ok' };
}

function whyBehind({ running, slots, shards }: QueueStatus): string {
  if (running === 0) return "the workers take nothing; see their pods' readiness and logs";
  if (shards > 1 && running < slots)
    return 'a tenant can use only the slots of its own shard; "coppice top" shows whose backlog it is';
  return running >= slots
    ? 'every slot is busy; add replicas, or look for slow reconciles with "coppice top"'
    : 'the free slots are kept for other tenants; "coppice top" shows whose backlog it is';
}

function during({ runningKeys }: Findings): string {
  if (runningKeys.length === 0) return '';
  const keys = runningKeys.map(({ key }) => key.slice(0, 120));
  return ` (running ${shortList(keys, { shown: keysNamed })})`;
}
