/**
 * In an outage this long, etcd may have been restored and have passed our version again. If nothing
 * that we cache was undone, no check can show that, and a resumed watch would skip the new writes.
 */
export const relistAfterOutageMs = 10_000;

let count = 0;
let awakeAt = Infinity;
let heartbeat: NodeJS.Timeout | undefined;

/**
 * How often this process has stood still for long enough to miss such an outage, since the first call.
 * It goes by the wall clock, since a `Clock` stops while the machine sleeps.
 */
export function countSuspensions(): number {
  heartbeat ??= setInterval(countSuspensions, 1_000).unref();
  const now = Date.now();
  if (now - awakeAt >= relistAfterOutageMs) count++;
  awakeAt = now;
  return count;
}
