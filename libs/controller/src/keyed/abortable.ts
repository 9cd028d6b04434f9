import type { Clock } from '#base';

/**
 * Waits for `work`, but for no more than `graceMs` after `signal` aborts. JavaScript cannot stop a
 * function that ignores its signal; all we can do is stop waiting, and reject with the reason.
 */
export function awaitOrAbandon<T>(
  work: Promise<T>,
  { signal, graceMs, clock }: { signal: AbortSignal; graceMs: number; clock: Clock },
): Promise<T> {
  return new Promise<T>((resolve, reject) => {
    let cancel: (() => void) | undefined;
    const giveUp = () => {
      cancel = clock.after(graceMs, () => reject(signal.reason as Error));
    };
    if (signal.aborted) giveUp();
    else signal.addEventListener('abort', giveUp);
    void work.then(resolve, reject).finally(() => {
      cancel?.();
      signal.removeEventListener('abort', giveUp);
    });
  });
}
