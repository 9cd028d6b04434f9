import type { AddOptions } from './contract.ts';

/** A lane is the waiting keys of one priority. */
export type Lane = NonNullable<AddOptions['priority']>;

/** How long a store keeps what it has on a key, and how many bytes it may have in all. */
export interface StoreLimits {
  keptMs: number;
  bytes: number;
}

const [minute, day, mebibyte] = [60_000, 86_400_000, 2 ** 20];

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
  /** The bounds of one run's record. */
  causesKept: 8,
  writesKept: 8,
  notesKept: 8,
  longestName: 253,
  /** A shorter wait is given no reason. */
  notableWaitMs: 100,
  /** A key's history has this many runs. It has fewer if they are larger than this together. */
  runsKept: 5,
  runBytesKept: 16_384,
  /** The bounds of what a queue remembers beside its work. The oldest is dropped first. */
  stores: {
    history: { keptMs: day, bytes: 16 * mebibyte },
    terminal: { keptMs: 30 * day, bytes: 4 * mebibyte },
    quarantined: { keptMs: 60 * minute, bytes: mebibyte },
    deaths: { keptMs: 15 * minute, bytes: mebibyte },
  } satisfies Record<string, StoreLimits>,
  /** What each key in a store costs beyond its name and text. It also bounds their number. */
  storeOverhead: 200,
  descriptionBytes: 4_096,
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
