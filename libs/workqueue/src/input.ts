import type { Backoff } from '#base';
import { packCause, type PackedCause } from './causes.ts';
import type { AddOptions, QueueOptions, Versions, WorkOptions } from './contract.ts';
import { policy, type Lane } from './policy.ts';

/** An add with its defaults filled in. */
export interface AddRequest {
  key: string;
  tenant: string;
  lane: Lane;
  /** Absent for an immediate add. */
  delayMs?: number;
  versions?: Versions;
  event?: string;
  cause: PackedCause;
}

/** About 30 years: as good as never, and still exact in JSON and in a Redis score. */
const longestDelayMs = 1e12;

/** Gives `undefined` for a delay that means "now": zero, less, or not a number. */
export function toDelay(ms: number): number | undefined {
  return ms > 0 ? Math.min(ms, longestDelayMs) : undefined;
}

export function toAddRequest(key: string, ms: number, options: AddOptions = {}): AddRequest {
  const { priority, versions, event } = options;
  // To Redis, a tenant that is not text would look like damage to the queue.
  const tenant =
    typeof options.tenant === 'string' ? options.tenant : (key.split('/', 1)[0] ?? key);
  const lane = priority === 'low' ? 'low' : 'normal';
  const delayMs = toDelay(ms);
  const cause = packCause(options.cause ?? { type: delayMs === undefined ? 'add' : 'timer' });
  return { key, tenant, lane, delayMs, versions, event, cause };
}

/** Throws unless the concurrency is a whole number from 1. */
export function checkConcurrency(queue: string, { concurrency }: WorkOptions): void {
  if (Number.isSafeInteger(concurrency) && concurrency >= 1) return;
  throw new Error(
    `the concurrency of queue "${queue}" is ${concurrency}; it must be a whole number from 1`,
  );
}

/** Throws if the description is too long. */
export function checkDescription(queue: string, description: Record<string, string>): void {
  const bytes = Buffer.byteLength(JSON.stringify(description));
  if (bytes <= policy.descriptionBytes) return;
  throw new Error(
    `the description of queue "${queue}" has ${bytes} bytes; it may have ${policy.descriptionBytes}`,
  );
}

/** The given backoff, or the default. Throws if it is invalid. */
export function backoffOf(queue: string, options: QueueOptions = {}): Backoff {
  const { backoff = policy.backoff } = options;
  if (backoff.baseMs > 0 && backoff.maxMs >= backoff.baseMs && backoff.maxMs <= longestDelayMs) {
    return backoff;
  }
  throw new Error(
    `the backoff of queue "${queue}" is from ${backoff.baseMs} to ${backoff.maxMs} ms; ` +
      'baseMs must be above 0, and maxMs finite and no less than baseMs',
  );
}
