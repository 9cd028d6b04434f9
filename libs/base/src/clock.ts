import { addAbortListener } from 'node:events';

/** Time as Coppice reads it. Tests pass their own, or pause the system's. */
export interface Clock {
  /** Milliseconds on a scale that never steps back. Only differences have meaning. */
  now(): number;
  /** Calls `callback` once after `ms`, unless the returned function is called first. */
  after(ms: number, callback: () => void): () => void;
}

/** Node fires a longer timer at once, so longer waits are made of several. */
const longestTimerMs = 2 ** 31 - 1;

/** Real time. Its timers may be of any length. */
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

/** Resolves once `signal` has aborted, at once if it already has. It never rejects. */
export function untilAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => addAbortListener(signal, () => resolve()));
}
