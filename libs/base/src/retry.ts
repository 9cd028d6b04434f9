import { sleep, type Clock } from './clock.ts';

/** The first and the longest wait between attempts. */
export interface Backoff {
  baseMs: number;
  maxMs: number;
}

/**
 * The wait before retry number `failures` (from 1): `baseMs` doubled each time up to `maxMs`, less
 * a random part of up to a half, so that clients that failed together do not return together.
 */
export function backoffMs(failures: number, { baseMs, maxMs }: Backoff): number {
  return Math.min(baseMs * 2 ** (failures - 1), maxMs) * (1 - Math.random() / 2);
}

export interface RetryOptions {
  clock: Clock;
  backoff: Backoff;
  /** Ends the retries, and the wait between them. */
  signal?: AbortSignal;
  /** No wait begins after this long. There is no limit by default. */
  timeoutMs?: number;
  /** Is told of each failure, counted from 1, and says whether to go on: always by default. */
  shouldRetry?: (error: unknown, failures: number) => boolean;
}

/**
 * Calls `attempt`, with the number of failures so far, until it succeeds. Rejects with the last
 * error when `shouldRetry` or the time-out says to stop, and with the signal's reason if that aborts.
 */
export async function retry<T>(
  attempt: (failures: number) => Promise<T>,
  { clock, backoff, signal, timeoutMs = Infinity, shouldRetry }: RetryOptions,
): Promise<T> {
  const deadline = clock.now() + timeoutMs;
  for (let failures = 0; ;) {
    signal?.throwIfAborted();
    try {
      return await attempt(failures);
    } catch (error) {
      signal?.throwIfAborted();
      failures++;
      if (shouldRetry?.(error, failures) === false || clock.now() >= deadline) throw error;
    }
    await sleep(clock, backoffMs(failures, backoff), signal);
  }
}
