import type { AddOptions } from './contract.ts';

/** A lane is the waiting keys of one priority. */
export type Lane = NonNullable<AddOptions['priority']>;

/** What both back ends go by. The Lua script is built from the same numbers. */
export const policy = {
  /**
   * While keys of both priorities wait, one start in this many goes to a low one. The same applies
   * within each tenant, since a busy tenant never has the fewest slots when a low key is due.
   */
  lowEvery: 8,
  /** One slot in this many, rounded up, is kept for tenants that are using few. */
  reserveOneIn: 16,
  /** How many of a key's latest events are known as duplicates, and for how long. */
  eventsKept: 32,
  eventsKeptMs: 60_000,
  /** How long a version that a run saw or wrote is kept. A cache that lags further knows it. */
  versionsKeptMs: 300_000,
  /** How long a write with no version is kept: longer than a watch can lag unnoticed. */
  unversionedKeptMs: 120_000,
  /** For this long after versions are lost or dropped, runs are told that some may be missing. */
  recoveringMs: 5_000,
  backoff: { baseMs: 5, maxMs: 300_000 },
  /**
   * The wait of a key whose worker has died twice in a row under it, times four for each further
   * death. The cap is far above the kubelet's restart delay, so the process is mostly up.
   */
  quarantine: { baseMs: 10_000, maxMs: 3_600_000 },
} as const;

/**
 * Whether a tenant that is using `used` of a queue's slots may take another. One with none always
 * may. One with many must leave the reserve, so that its slow runs cannot keep a newcomer waiting.
 */
export function mayStart(used: number, running: number, slots: number): boolean {
  return used === 0 || slots - running > Math.min(used, Math.ceil(slots / policy.reserveOneIn));
}

/** The more urgent of two lanes. */
export function moreUrgent(a: Lane | undefined, b: Lane): Lane {
  return a === 'normal' ? a : b;
}
