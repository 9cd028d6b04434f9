import type { Clock } from '#base';
import { LRUCache } from 'lru-cache';

/** A cache that drops each entry `ttlMs` after it was last set, and never sooner. Clear it when done. */
export function ttlCache<T extends object | number>(
  ttlMs: number,
  clock: Clock,
): LRUCache<string, T> {
  // To lru-cache, an entry that was set at time 0 never expires.
  const perf = { now: () => clock.now() + 1 };
  return new LRUCache({ ttl: ttlMs, ttlAutopurge: true, ttlResolution: 0, perf });
}
