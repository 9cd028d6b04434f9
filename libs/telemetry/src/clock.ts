/** Time as Coppice reads it. Tests pass their own, or pause the system's. */
export interface Clock {
  /** Milliseconds on a scale that never steps back. Only differences have meaning. */
  now(): number;
  /** Calls `callback` once after `ms`, unless the returned function is called first. */
  after(ms: number, callback: () => void): () => void;
}

/** Node fires a longer timer at once, so longer waits are made of several. */
const longestTimerMs = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => performance.now(),
  after(ms, callback) {
    if (ms > longestTimerMs) return afterLong(ms, callback);
    return clearTimeout.bind(undefined, setTimeout(callback, Math.max(ms, 0)));
  },
};

function afterLong(ms: number, callback: () => void): () => void {
  let cancel = systemClock.after(longestTimerMs, () => {
    cancel = systemClock.after(ms - longestTimerMs, callback);
  });
  return () => cancel();
}

/** Resolves after `ms`, or as soon as `signal` aborts. It never rejects: check the signal. */
export function sleep(clock: Clock, ms: number, signal?: AbortSignal): Promise<void> {
  if (signal?.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const finish = () => {
      cancel();
      signal?.removeEventListener('abort', finish);
      resolve();
    };
    const cancel = clock.after(ms, finish);
    signal?.addEventListener('abort', finish);
  });
}

/**
 * The wait before retry number `failures` (from 1): `baseMs` doubled each time up to `maxMs`, less
 * a random part of up to a half, so that clients that failed together do not return together.
 */
export function backoffMs(failures: number, limits: { baseMs: number; maxMs: number }): number {
  const ceiling = Math.min(limits.baseMs * 2 ** (failures - 1), limits.maxMs);
  return ceiling * (1 - Math.random() / 2);
}
