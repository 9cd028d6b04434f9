import { setTimeout as sleep } from 'node:timers/promises';

export interface UntilOptions {
  /** Two minutes by default. */
  timeoutMs?: number;
  signal?: AbortSignal;
  /** Return a reason to end the wait early, once it can no longer succeed. */
  hopeless?: () => string | undefined;
  /** Added to the error. */
  detail?: () => string;
}

/**
 * Polls until `check` gives a truthy value, and resolves with it. A throw counts as "not yet".
 * Rejects at the time-out, naming `what` and the last error, and when the signal aborts. It does
 * not interrupt a `check` that hangs.
 */
export async function until<T>(
  what: string,
  check: () => T | Promise<T>,
  { timeoutMs = 120_000, signal, hopeless, detail }: UntilOptions = {},
): Promise<NonNullable<T>> {
  const deadline = performance.now() + timeoutMs;
  for (let pause = 10; ; pause = Math.min(pause * 1.2, 200)) {
    signal?.throwIfAborted();
    const reason = hopeless?.();
    let cause: unknown;
    try {
      const value = await check();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    if (reason !== undefined || performance.now() > deadline) {
      const lines = [
        `gave up waiting for ${what}: ${reason ?? `${timeoutMs / 1000} s have passed`}`,
        cause instanceof Error ? `The last try: ${cause.message}` : undefined,
        detail?.(),
      ];
      throw new Error(lines.filter(Boolean).join('\n'), { cause });
    }
    await sleep(pause);
  }
}
