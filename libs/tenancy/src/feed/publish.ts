import { retry, sleep, Wakeup } from '#base';
import { isDnsLabel } from 'coppice/kube';
import type { RedisConnection } from 'coppice/redis';
import { createTelemetry, type Telemetry } from 'coppice/telemetry';
import type { TreeNodeInput } from '../tree/index.ts';
import {
  compareVersions,
  heartbeatMs,
  probationMs,
  type EncodedChange,
  type FeedVersion,
} from './format.ts';
import { writeFeed } from './write.ts';

export interface PublishOptions {
  /** The epoch of the caller's term as the holder of a Lease. */
  epoch: number;
  /** The whole tree. It replaces the published one, so wait until it is known. */
  nodes: Iterable<TreeNodeInput>;
  /** Stops the publisher; pass the term's. What was published stays. */
  signal: AbortSignal;
  telemetry?: Partial<Telemetry>;
}

/** Changes the published tree. Changes with no `await` between them arrive together. */
export interface TreePublisher {
  /**
   * Adds or replaces a node. It does not block, and sends nothing if the node is unchanged. Throws if
   * its name is no namespace's.
   */
  set(node: TreeNodeInput): void;
  /** Call this once the namespace is gone. Until then, `set` it as `terminating`. */
  delete(name: string): void;
}

/**
 * Publishes a tree to Redis until `signal` aborts: first whole, then as changes. It outlasts an
 * outage, and writes the whole tree again within a second of Redis losing it. Throws if the
 * epoch is not a whole number, or a node's name is no namespace's.
 */
export function publishTree(redis: RedisConnection, options: PublishOptions): TreePublisher {
  if (!Number.isSafeInteger(options.epoch) || options.epoch < 0) {
    throw new RangeError(`the tree feed's epoch must be a whole number, not ${options.epoch}`);
  }
  const publisher = new Publisher(redis, options);
  for (const node of options.nodes) publisher.set(node);
  void publisher.run();
  return publisher;
}

class Publisher implements TreePublisher {
  readonly #redis: RedisConnection;
  readonly #epoch: number;
  readonly #signal: AbortSignal;
  readonly #telemetry: Telemetry;
  readonly #nodes = new Map<string, string>();
  readonly #unsent = new Set<string>();
  #sequence = 0;
  /** What Redis had when it last answered, and since when. */
  #stored: { version?: FeedVersion; since: number } = { since: 0 };
  /** Whether that is our own last write, so that a delta can follow it. */
  #canSendDelta = false;
  readonly #changes: Wakeup;

  constructor(redis: RedisConnection, { epoch, signal, telemetry }: PublishOptions) {
    this.#redis = redis;
    this.#epoch = epoch;
    this.#signal = signal;
    this.#telemetry = createTelemetry(telemetry);
    this.#changes = new Wakeup(this.#telemetry.clock);
  }

  set(node: TreeNodeInput): void {
    if (!isDnsLabel(node.name)) {
      throw new Error(`cannot publish ${JSON.stringify(node.name)}: it is not a namespace's name`);
    }
    const text = JSON.stringify(node);
    if (this.#nodes.get(node.name) === text) return;
    this.#nodes.set(node.name, text);
    this.#changed(node.name);
  }

  delete(name: string): void {
    if (this.#nodes.delete(name)) this.#changed(name);
  }

  async run(): Promise<void> {
    const { clock, log, metrics } = this.#telemetry;
    const writes = metrics.counter({
      name: 'coppice_tree_feed_writes_total',
      help: 'Writes to the tree feed: snapshot, delta, heartbeat, refused or failed.',
      labels: ['type'],
    });
    const signal = this.#signal;
    const shouldRetry = (err: unknown, failures: number) => {
      this.#canSendDelta = false;
      writes.inc({ type: 'failed' });
      if (failures === 1) log.warn({ err }, 'cannot publish the tree; retrying');
      return true;
    };
    const options = { clock, signal, shouldRetry, backoff: { baseMs: 50, maxMs: heartbeatMs } };
    while (!signal.aborted) {
      const type = await retry(() => this.#write(), options).catch(() => undefined);
      if (type) writes.inc({ type });
      if (this.#isOutranked()) await sleep(clock, heartbeatMs, signal);
      else if (this.#canSendDelta) await this.#changes.wait({ signal, timeoutMs: heartbeatMs });
    }
  }

  #changed(name: string): void {
    this.#unsent.add(name);
    this.#changes.wake();
  }

  /** Whether a later term has written so recently that it may be the real holder of the Lease. */
  #isOutranked(): boolean {
    const { version, since } = this.#stored;
    const isLater = version !== undefined && version.epoch > this.#epoch;
    return isLater && this.#telemetry.clock.now() - since < probationMs;
  }

  async #write(): Promise<'snapshot' | 'delta' | 'heartbeat' | 'refused'> {
    const type = this.#canSendDelta ? 'delta' : 'snapshot';
    const names = this.#canSendDelta ? this.#unsent : this.#nodes.keys();
    const changes = Array.from(names, (name): EncodedChange => [name, this.#nodes.get(name) ?? '']);
    this.#unsent.clear();
    const version = { epoch: this.#epoch, sequence: ++this.#sequence };
    const before = this.#stored.version;
    // Expecting no feed is a way to look without overwriting the later term's.
    const expected = this.#isOutranked() ? undefined : before;
    const { size } = this.#nodes;
    const stored = await writeFeed(this.#redis, { expected, version, type, changes, size });

    this.#canSendDelta = stored !== undefined && compareVersions(stored, version) === 0;
    if (!stored || !before || compareVersions(stored, before) !== 0) {
      this.#stored = { version: stored, since: this.#telemetry.clock.now() };
    }
    if (stored?.epoch === this.#epoch) this.#sequence = Math.max(this.#sequence, stored.sequence);
    if (!this.#canSendDelta) return 'refused';
    return type === 'delta' && changes.length === 0 ? 'heartbeat' : type;
  }
}
