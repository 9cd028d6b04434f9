import { crc32 } from 'node:zlib';

/**
 * The wall-clock time of a target's next probe. Each target has a fixed offset into the interval,
 * computed from its uid. That spreads the load, needs no shared state, and keeps waits in the queue
 * from adding up. A time less than half an interval after `lastProbeAt` is skipped, so that a probe
 * made slightly early by a fast clock is not made twice.
 */
export function nextProbeTime(uid: string, intervalMs: number, lastProbeAt: number): number {
  const offset = crc32(uid) % intervalMs;
  return offset + Math.ceil((lastProbeAt + intervalMs / 2 - offset) / intervalMs) * intervalMs;
}
