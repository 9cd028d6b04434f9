import { Listeners, retry, untilAborted } from '#base';
import type { RedisConnection } from 'coppice/redis';
import { createTelemetry, type Logger, type Telemetry } from 'coppice/telemetry';
import { LocalTree, type TreeFollower } from '../tree/follower.ts';
import {
  compareVersions,
  feedKeys,
  formatVersion,
  heartbeatMs,
  parseChanges,
  parseNodes,
  parseVersion,
  probationMs,
  versionField,
  type FeedVersion,
} from './format.ts';

export interface FollowOptions {
  /** Stops following, and closes the follower's own connection. */
  signal: AbortSignal;
  telemetry?: Partial<Telemetry>;
}

/** A copy of the published tree, which also says when it may be out of date. */
export interface FeedFollower extends TreeFollower {
  /** Whether the publisher has not been heard for 10 s: it or Redis is down, or Redis is full. */
  readonly isStale: boolean;
  /** Calls `listener` each time `isStale` becomes true. */
  onStale(listener: () => void): Disposable;
}

const staleAfterMs = 10 * heartbeatMs;

class FeedCopy extends LocalTree implements FeedFollower {
  isStale = false;
  readonly #listeners: Listeners;

  constructor(log: Logger) {
    super(log);
    this.#listeners = new Listeners(log);
  }

  onStale(listener: () => void): Disposable {
    return this.#listeners.add(listener);
  }

  markStale(): void {
    this.isStale = true;
    this.#listeners.emit();
  }
}

/**
 * Follows the tree that the hierarchy watcher publishes. It only reads Redis, keeps the last tree
 * through an outage or a wipe, and never goes back to an older one. It does not throw: failures
 * are logged and retried.
 */
export function followTree(redis: RedisConnection, options: FollowOptions): FeedFollower {
  const telemetry = createTelemetry(options.telemetry);
  const copy = new FeedCopy(telemetry.log);
  void new FeedReader(redis, copy, telemetry).run(options.signal);
  return copy;
}

type FeedClient = RedisConnection['client'];

class FeedReader {
  readonly #redis: RedisConnection;
  readonly #keys: ReturnType<typeof feedKeys>;
  readonly #copy: FeedCopy;
  readonly #telemetry: Telemetry;
  #version: FeedVersion | undefined;
  #advancedAt: number;
  #cancelStaleTimer: (() => void) | undefined;
  /** When Redis was first seen to have an older version than ours, in that version's epoch. */
  #older: { version: FeedVersion; since: number } | undefined;

  constructor(redis: RedisConnection, copy: FeedCopy, telemetry: Telemetry) {
    this.#redis = redis;
    this.#keys = feedKeys(redis);
    this.#copy = copy;
    this.#telemetry = telemetry;
    this.#advancedAt = telemetry.clock.now();
  }

  async run(signal: AbortSignal): Promise<void> {
    if (signal.aborted) return;
    const { clock, log, metrics } = this.#telemetry;
    using _staleness = metrics.gauge(
      {
        name: 'coppice_tree_feed_staleness_seconds',
        help: "Time since this process last heard from the tree's publisher.",
      },
      (set) => set({}, (clock.now() - this.#advancedAt) / 1000),
    );
    const client = this.#redis.duplicate();
    this.#restartStaleTimer();
    const shouldRetry = (err: unknown, failures: number) => {
      if (failures === 1) log.warn({ err }, 'cannot read the tree feed');
      return true;
    };
    const backoff = { baseMs: 50, maxMs: heartbeatMs };
    const read = async () => {
      for (;;) await retry(() => this.#readNext(client), { clock, backoff, signal, shouldRetry });
    };
    // Reading ends only by rejecting, once the signal has aborted.
    await Promise.race([untilAborted(signal), read().catch(() => undefined)]);
    client.disconnect();
    this.#cancelStaleTimer?.();
    this.#cancelStaleTimer = undefined;
  }

  async #readNext(client: FeedClient): Promise<void> {
    if (!this.#version && (await this.#loadSnapshot(client))) return;
    const after = this.#version ? formatVersion(this.#version) : '0';
    const reply = await client.xread('BLOCK', 2 * heartbeatMs, 'STREAMS', this.#keys.log, after);
    const entries = reply?.[0]?.[1];
    if (!entries) return this.#checkForOlderPublisher(client);
    for (const [id, [type, text = '']] of entries) {
      const version = parseVersion(id);
      const isNext =
        version.epoch === this.#version?.epoch && version.sequence === this.#version.sequence + 1;
      if (!isNext || type !== 'changes') {
        if (await this.#loadSnapshot(client)) return;
        throw new Error("the tree feed's snapshot is missing, or older than its log");
      }
      this.#copy.apply(parseNodes(parseChanges(text)));
      this.#advance(version);
    }
  }

  /** The log is silent: the publisher is away, or is writing versions older than ours. */
  async #checkForOlderPublisher(client: FeedClient): Promise<void> {
    const text = await client.hget(this.#keys.snapshot, versionField);
    if (!text || !this.#version) return;
    const version = parseVersion(text);
    if (compareVersions(version, this.#version) >= 0) return;
    const { clock, log } = this.#telemetry;
    if (this.#older?.version.epoch !== version.epoch) {
      log.warn({ offered: text, current: formatVersion(this.#version) }, 'refused an older tree');
      this.#older = { version, since: clock.now() };
    }
    const isAlive = version.sequence > this.#older.version.sequence;
    this.#older.version = version;
    if (!isAlive || clock.now() - this.#older.since < probationMs) return;
    log.warn({ offered: text }, 'an older epoch is still publishing, so it holds the Lease');
    this.#version = undefined;
  }

  /** Reads the snapshot, and says whether it was there and newer than the copy. */
  async #loadSnapshot(client: FeedClient): Promise<boolean> {
    const { [versionField]: text, ...nodes } = await client.hgetall(this.#keys.snapshot);
    if (!text) return false;
    const version = parseVersion(text);
    if (this.#version && compareVersions(version, this.#version) <= 0) return false;
    this.#copy.replace(new Map(parseNodes(Object.entries(nodes))));
    this.#advance(version);
    return true;
  }

  #advance(version: FeedVersion): void {
    this.#version = version;
    this.#older = undefined;
    this.#advancedAt = this.#telemetry.clock.now();
    // A reply can still arrive after following has stopped.
    if (this.#cancelStaleTimer) this.#restartStaleTimer();
  }

  #restartStaleTimer(): void {
    this.#copy.isStale = false;
    this.#cancelStaleTimer?.();
    this.#cancelStaleTimer = this.#telemetry.clock.after(staleAfterMs, () =>
      this.#copy.markStale(),
    );
  }
}
