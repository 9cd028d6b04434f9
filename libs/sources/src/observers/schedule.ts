import { crc32 } from 'node:zlib';

/**
 * The wall-clock time of a target's next probe. Each target has its own fixed offset into the
 * interval, which spreads the load, and on which all replicas agree without storing anything, so
 * waiting in the queue causes no drift. Turns less than half an interval after `last` are passed
 * over: clocks differ, and a turn taken a little early must not be taken again.
 */
export function nextTurn(uid: string, intervalMs: number, last: number): number {
  const offset = crc32(uid) % intervalMs;
  return offset + Math.ceil((last + intervalMs / 2 - offset) / intervalMs) * intervalMs;
}
