import type { Clock } from '#base';
import type { LRUCache } from 'lru-cache';
import type { Versions } from '../contract.ts';
import { policy } from '../policy.ts';
import { ttlCache } from '../ttl-cache.ts';
import { greaterVersion, type Writes } from '../versions.ts';

/** By stream, what one key's runs saw or wrote, and when. */
interface PastRuns {
  versions: Map<string, { version: string; at: number }>;
  unversioned: Map<string, { at: number }>;
}

/** What is remembered of each key for a few minutes: its latest events, and its runs' versions. */
export class KeyHistory {
  readonly #events: LRUCache<string, string[]>;
  readonly #past: LRUCache<string, PastRuns>;
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#events = ttlCache(policy.eventsKeptMs, clock);
    this.#past = ttlCache(policy.versionsKeptMs, clock);
    this.#clock = clock;
  }

  /** Records an event, and says whether it was new. */
  recordEvent(key: string, event: string): boolean {
    const known = this.#events.get(key) ?? [];
    if (known.includes(event)) return false;
    this.#events.set(key, [event, ...known].slice(0, policy.eventsKept));
    return true;
  }

  /** Records what a run saw or wrote, for the key's next runs. */
  recordRun(key: string, { versions = {}, unversioned = [] }: Writes): void {
    const past: PastRuns = this.#load(key) ?? { versions: new Map(), unversioned: new Map() };
    const at = this.#clock.now();
    for (const [stream, given] of Object.entries(versions)) {
      const version = greaterVersion(given, past.versions.get(stream)?.version);
      past.versions.set(stream, { version, at });
    }
    for (const stream of unversioned) past.unversioned.set(stream, { at });
    this.#past.set(key, past);
  }

  /** What the key's recent runs saw or wrote. */
  recentRuns(key: string): { versions: Versions; unversioned: string[] } {
    const past = this.#load(key);
    const versions = Array.from(
      past?.versions ?? [],
      ([stream, it]) => [stream, it.version] as const,
    );
    return {
      versions: Object.fromEntries(versions),
      unversioned: [...(past?.unversioned.keys() ?? [])],
    };
  }

  clear(): void {
    this.#events.clear();
    this.#past.clear();
  }

  #load(key: string): PastRuns | undefined {
    const past = this.#past.get(key);
    if (!past) return undefined;
    const now = this.#clock.now();
    dropUpTo(past.versions, now - policy.versionsKeptMs);
    dropUpTo(past.unversioned, now - policy.unversionedKeptMs);
    return past;
  }
}

function dropUpTo(streams: Map<string, { at: number }>, time: number): void {
  for (const [stream, { at }] of streams) if (at <= time) streams.delete(stream);
}
