import { isDeepStrictEqual } from 'node:util';
import { sleep } from '#base';
import { messageOf } from 'coppice/kube';
import type { RedisConnection } from 'coppice/redis';
import type { Telemetry } from 'coppice/telemetry';
import pMap from 'p-map';
import { qualifiedName, type QueueId } from '../identity.ts';
import type { QueueAdmin } from './admin.ts';
import { prefixOf, removalKeyOf } from './layout.ts';
import { oldPause } from './old-layout.ts';
import { adminScript, type PauseDecision } from './protocol.ts';
import { QueueRegistry } from './registry.ts';
import { thatFit, type ExpectedQueue, type RosterLease } from './roster-lease.ts';
import { timing } from './timing.ts';

export interface RosterOptions {
  redis: RedisConnection;
  admin: QueueAdmin;
  /** With none, the roster lasts as long as this process. */
  lease: RosterLease | undefined;
  telemetry: Telemetry;
}

/**
 * The queues that are expected to exist. A queue whose operator is down cannot register again after
 * Redis loses data, and would drop out of every list and alert. The roster puts it back, with its
 * pause. Only the removal of a queue takes it off the roster.
 */
export class Roster implements Disposable {
  readonly #options: RosterOptions;
  readonly #registry: QueueRegistry;
  readonly #closed = new AbortController();
  #expected: ExpectedQueue[] = [];
  /** What the Lease had at the start, until a sync has taken it in. */
  #inherited: ExpectedQueue[] = [];
  #syncing: Promise<QueueId[]> | undefined;

  constructor(options: RosterOptions) {
    this.#options = options;
    this.#registry = new QueueRegistry(options.redis);
    if (options.lease) void this.#keepIn(options.lease);
  }

  /** Restores the queues that Redis has lost, and lists them all. Rejects if Redis is away. */
  list(): Promise<QueueId[]> {
    return (this.#syncing ??= this.#sync().finally(() => (this.#syncing = undefined)));
  }

  [Symbol.dispose](): void {
    this.#closed.abort();
  }

  async #sync(): Promise<QueueId[]> {
    const inherited = this.#inherited;
    const listed = await this.#options.admin.list();
    const known = new Map([...inherited, ...this.#expected].map((it) => [qualifiedName(it), it]));
    const withPause = (id: QueueId) =>
      this.#withPause({ ...id, pausedAt: known.get(qualifiedName(id))?.pausedAt ?? 0 });
    const present = await pMap(listed, withPause, { concurrency: 64 });
    for (const id of listed) known.delete(qualifiedName(id));
    const restored = await pMap(known.values(), (it) => this.#restore(it), { concurrency: 64 });
    const all = [...present, ...restored.flat()];
    this.#expected = thatFit(all);
    if (this.#inherited === inherited) this.#inherited = [];
    return all.map(({ name, namespace }) => ({ name, namespace }));
  }

  /**
   * A listed queue with its present pause. Only a later decision ends a pause: Redis may have lost its
   * data since the list. A state that cannot be read must cost no other queue its place.
   */
  async #withPause(queue: ExpectedQueue): Promise<ExpectedQueue> {
    try {
      const { paused, at } = await this.#readDecision(queue);
      if (at >= queue.pausedAt) return { ...queue, pausedAt: paused ? at : 0 };
      return (await this.#restoreState(queue)).wasRemoved ? { ...queue, pausedAt: 0 } : queue;
    } catch {
      return queue;
    }
  }

  async #readDecision(id: QueueId): Promise<PauseDecision> {
    const { client, keys } = this.#options.redis;
    const state = `${prefixOf(keys, 'queue', id)}state`;
    const [paused, ...times] = await client.hmget(state, 'paused', 'pausedAt', 'resumedAt');
    const at = Math.max(0, ...times.map(Number).filter((time) => time < 2 ** 43));
    if (at > 0) return { paused: Boolean(paused), at };
    return paused ? oldPause : { paused: false, at: 0 };
  }

  /** Notes the loss and repeats the pause, unless the queue has been removed. */
  #restoreState(queue: ExpectedQueue): Promise<{ wasRemoved: boolean }> {
    const { client, keys } = this.#options.redis;
    const input = { pausedAt: queue.pausedAt, removalKey: removalKeyOf(keys, queue) };
    return adminScript.run(client, prefixOf(keys, 'queue', queue), { op: 'restore', input });
  }

  /** Gives nothing if the queue is no longer expected. One that cannot be restored yet stays. */
  async #restore(queue: ExpectedQueue): Promise<ExpectedQueue[]> {
    const { telemetry } = this.#options;
    try {
      if (await this.#registry.has(queue)) {
        // It is registered, yet unlisted: a queue of release 0.1 that others have replaced, or else
        // one in a namespace that the last search did not find.
        if (queue.namespace === undefined) return [];
      } else if ((await this.#restoreState(queue)).wasRemoved) return [];
      await this.#registry.add(queue);
    } catch (error) {
      const fields = { queue: qualifiedName(queue), cause: messageOf(error) };
      telemetry.log.warn(fields, 'cannot restore a queue that Redis has lost');
    }
    return [queue];
  }

  /** It does not wait for scrapes, which may be rare, and no scrape waits for the API server. */
  async #keepIn(lease: RosterLease): Promise<void> {
    const { redis, telemetry } = this.#options;
    const { signal } = this.#closed;
    let stored: ExpectedQueue[] | undefined;
    let hasWarned = false;
    while (!signal.aborted) {
      try {
        if (!stored) this.#inherited = stored = await lease.read(signal);
        if (!redis.problem()) await this.list();
        const expected = this.#expected;
        if (this.#inherited.length === 0 && !isDeepStrictEqual(expected, stored)) {
          await lease.write(expected, signal);
          stored = expected;
        }
        hasWarned = false;
      } catch (error) {
        if (!hasWarned && !this.#closed.signal.aborted) {
          telemetry.log.warn({ cause: messageOf(error) }, 'cannot keep the roster of queues');
        }
        hasWarned = true;
      }
      await sleep(telemetry.clock, timing.rosterMs, signal);
    }
  }
}
