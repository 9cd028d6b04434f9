import { unpackCause, type Causes, type PackedCause } from '../causes.ts';
import type { Versions } from '../contract.ts';
import { policy, type Lane } from '../policy.ts';
import type { KeyReport, WaitReason } from '../report.ts';
import type { UnfinishedKey } from '../stall.ts';

/** A key that is waiting, running or delayed. Its causes are those of its next run. */
export interface KeyState extends Causes {
  tenant: string;
  /** Set while its last run has failed. The times are those of the first failed run in a row. */
  failing?: Attempt & { failures: number; since: number; error: string; timedOut: boolean };
  /** Set while a run is wanted. During a run, the key enters its lane only at the end. */
  wanted?: { lane: Lane; since: number; behind?: 'previous-run' | 'tenant-backlog' };
  run?: Attempt & Causes & { tenant: string; lane: Lane; versions?: Versions; released?: boolean };
  timer?: { lane: Lane; due: number; cause?: PackedCause; cancel(): void };
  versions?: Versions;
}

interface Attempt {
  queuedAt: number;
  startedAt: number;
}

/** What a key that starts `now` has waited for, in a queue that has had a worker since `servedAt`. */
export function waitReason(
  { lane, since, behind }: NonNullable<KeyState['wanted']>,
  now: number,
  servedAt: number,
): WaitReason | undefined {
  if (now - since < policy.notableWaitMs) return undefined;
  if (servedAt > since) return 'worker';
  return behind ?? (lane === 'low' ? 'low-priority' : 'slot');
}

/** The part of a key's report that its state gives. */
export function reportState(
  { tenant, wanted, run, timer, failing, causes = [] }: KeyState,
  { now, ahead, replica }: { now: number; ahead: number; replica: string },
): Partial<KeyReport> {
  return {
    tenant,
    waiting: wanted && {
      forMs: now - wanted.since,
      priority: wanted.lane,
      ahead,
      causes: causes.map(unpackCause),
    },
    running: run && {
      forMs: now - run.startedAt,
      replica,
      causes: run.causes?.map(unpackCause) ?? [],
    },
    timer: timer && { inMs: Math.max(timer.due - now, 0), reason: failing ? 'backoff' : 'requeue' },
    failing: failing && {
      failures: failing.failures,
      forMs: now - failing.since,
      error: failing.error,
    },
  };
}

/** The figures of a status that the keys' states give, and the keys that are failing or running. */
export function summarize(states: Iterable<KeyState>, now: number) {
  const counts = { depth: 0, running: 0, delayed: 0, failing: 0, timedOut: 0 };
  const ages = { oldestWaitingMs: 0, oldestFailingMs: 0, oldestRunningMs: 0 };
  const unfinished: UnfinishedKey[] = [];
  const failingTenants = new Set<string>();
  for (const { tenant, wanted, run, timer, failing } of states) {
    if (timer) counts.delayed++;
    if (run) {
      counts.running++;
      ages.oldestRunningMs = Math.max(ages.oldestRunningMs, now - run.startedAt);
    } else if (wanted) {
      counts.depth++;
      ages.oldestWaitingMs = Math.max(ages.oldestWaitingMs, now - wanted.since);
    }
    if (failing) {
      counts.failing++;
      if (failing.timedOut) counts.timedOut++;
      ages.oldestFailingMs = Math.max(ages.oldestFailingMs, now - failing.since);
      failingTenants.add(tenant);
    }
    const first = failing ?? run;
    if (!first) continue;
    unfinished.push({ tenant, queuedMs: now - first.queuedAt, startedMs: now - first.startedAt });
  }
  return { ...counts, ...ages, failingTenants: failingTenants.size, unfinished };
}
