import type { AddOptions, QueueOptions, Versions, WorkOptions } from './contract.ts';
import { policy, type Lane } from './policy.ts';

/** An add with its defaults filled in. */
export interface Add {
  key: string;
  tenant: string;
  lane: Lane;
  /** Absent for an immediate add. */
  delayMs?: number;
  versions?: Versions;
  event?: string;
}

/** About 30 years: as good as never, and still exact in JSON and in a Redis score. */
const longestDelayMs = 1e12;

/** Gives `undefined` for a delay that means "now": zero, less, or not a number. */
export function toDelay(ms: number): number | undefined {
  return ms > 0 ? Math.min(ms, longestDelayMs) : undefined;
}

export function toAdd(key: string, ms: number, options: AddOptions = {}): Add {
  const { tenant = key.split('/', 1)[0] ?? key, priority, versions, event } = options;
  const lane = priority === 'low' ? 'low' : 'normal';
  return { key, tenant, lane, delayMs: toDelay(ms), versions, event };
}

/** A name ends up in Redis keys, hash tags and metric labels, so it is kept plain. */
export function isName(name: string): boolean {
  return /^[\w./-]{1,200}$/.test(name);
}

export function checkName(what: 'queue' | 'map', name: string): void {
  if (isName(name)) return;
  throw new Error(
    `the ${what} name ${JSON.stringify(name)} must be 1 to 200 letters, digits, ".", "/", "_" or "-"`,
  );
}

export function checkConcurrency(queue: string, { concurrency }: WorkOptions): void {
  if (Number.isSafeInteger(concurrency) && concurrency >= 1) return;
  throw new Error(
    `the concurrency of queue "${queue}" is ${concurrency}; it must be a whole number from 1`,
  );
}

export function withDefaults(queue: string, options: QueueOptions = {}): Required<QueueOptions> {
  const { backoff = policy.backoff } = options;
  if (backoff.baseMs > 0 && backoff.maxMs >= backoff.baseMs && backoff.maxMs <= longestDelayMs) {
    return { backoff };
  }
  throw new Error(
    `the backoff of queue "${queue}" is from ${backoff.baseMs} to ${backoff.maxMs} ms; ` +
      'baseMs must be above 0, and maxMs finite and no less than baseMs',
  );
}
