import { infoField, primariesOf, retry, sleep, systemClock } from '#base';
import { AlreadyExistsError, ConflictError, messageOf, type KubeClient } from 'coppice/kube';
import type { RedisConnection } from 'coppice/redis';
import { idOf, isPlatformName, qualifiedName, type QueueId } from '../identity.ts';
import { toAddRequest } from '../input.ts';
import type { KeyReport } from '../report.ts';
import type { QueueStatus } from '../status.ts';
import { prefixOf, removalKeyOf } from './layout.ts';
import { findOldQueue, oldPause } from './old-layout.ts';
import { PauseLease } from './pause-lease.ts';
import { adminScript, type AdminOps, type PauseDecision } from './protocol.ts';
import { QueueRegistry } from './registry.ts';
import {
  failingReply,
  parseKeyReport,
  parseStatus,
  parseTenants,
  runningReply,
  terminalReply,
  type FailingKey,
  type RunningKey,
  type TenantUsage,
  type TerminalKey,
} from './replies.ts';
import { timing } from './timing.ts';

export interface QueueAdminOptions {
  /**
   * With it, a pause or resume of a queue that has no live replica is written to the queue's Lease
   * from here. It needs get, create and update on Leases in the operator's namespace.
   */
  client?: KubeClient;
  /** Where the platform runs, and so where the Leases of its queues are. */
  platformNamespace?: string;
}

/** What came of a pause or resume, which is in force in Redis in any case. */
export interface PauseResult {
  /** Whether it is in the queue's Lease, and so outlasts a restart of Redis and every replica. */
  durable: boolean;
  /** Why it is not. */
  reason?: string;
}

const longestPage = 1_000;

function rangeOf({ offset = 0, limit = 100 }: { offset?: number; limit?: number }) {
  if (!Number.isInteger(limit) || limit < 1 || limit > longestPage) {
    throw new RangeError(`the limit is ${limit}; it must be from 1 to ${longestPage}`);
  }
  if (!Number.isSafeInteger(offset) || offset < 0) {
    throw new RangeError(`the offset is ${offset}; it must be a whole number from 0`);
  }
  return { first: offset, last: offset + limit - 1 };
}

/**
 * Inspects and steers the queues in a Redis, from any process, whether or not they have workers.
 * A queue is named as `NAME`, or as `NAMESPACE:NAME` where several namespaces have that name.
 * A method rejects if Redis is away, or if the name matches no queue or several.
 */
export class QueueAdmin {
  readonly #redis: RedisConnection;
  readonly #options: QueueAdminOptions;
  readonly #registry: QueueRegistry;

  constructor(redis: RedisConnection, options: QueueAdminOptions = {}) {
    this.#redis = redis;
    this.#options = options;
    this.#registry = new QueueRegistry(redis);
  }

  /** The queues that this Redis user may read, by name and then namespace: 500 a namespace at most. */
  async list(): Promise<QueueId[]> {
    const action = 'list the queues';
    const ids = await this.#ask(action, this.#registry.list());
    const sortKey = ({ name, namespace = '' }: QueueId) => `${name} ${namespace}`;
    return (await this.#ask(action, this.#withoutReplaced(ids))).sort((a, b) =>
      sortKey(a) < sortKey(b) ? -1 : 1,
    );
  }

  /** `list` as names that the other methods take. Only those that need a namespace have one. */
  async names(): Promise<string[]> {
    const ids = await this.list();
    const byName = Map.groupBy(ids, ({ name }) => name);
    return ids.map((id) => (byName.get(id.name)?.length === 1 ? id.name : qualifiedName(id)));
  }

  /** Also rejects if the queue's records are damaged, and no replica has rebuilt them yet. */
  async status(queue: string | QueueId): Promise<QueueStatus> {
    const id = await this.#resolve(queue);
    return parseStatus(id, await this.#run(id, 'status', {}));
  }

  /** Whether a primary is at its `maxmemory`, and so refuses adds. False if it does not say. */
  async isRedisFull(): Promise<boolean> {
    const { client } = this.#redis;
    const isFull = (report: string) => {
      const field = (name: string) => Number(infoField(report, name));
      const used = field('used_memory') - (field('mem_not_counted_for_evict') || 0);
      return field('maxmemory') > 0 && used >= field('maxmemory');
    };
    const nodes = primariesOf(client);
    const reports = await Promise.all(nodes.map((node) => node.info('memory').catch(() => '')));
    return reports.some(isFull);
  }

  /** Failing keys, the longest failing first: `limit` of them (100 by default, 1,000 at most). */
  async failing(
    queue: string | QueueId,
    page: { offset?: number; limit?: number } = {},
  ): Promise<FailingKey[]> {
    const range = rangeOf(page);
    return failingReply.parse(await this.#run(await this.#resolve(queue), 'failing', range)).keys;
  }

  /** Terminal keys, the oldest first, in pages as `failing` gives them. */
  async terminal(
    queue: string | QueueId,
    page: { offset?: number; limit?: number } = {},
  ): Promise<TerminalKey[]> {
    const range = rangeOf(page);
    return terminalReply.parse(await this.#run(await this.#resolve(queue), 'terminal', range)).keys;
  }

  /** The runs in progress, the oldest first: 1,000 at most. */
  async running(queue: string | QueueId): Promise<RunningKey[]> {
    const { keys } = runningReply.parse(await this.#run(await this.#resolve(queue), 'running', {}));
    return keys.sort((a, b) => b.forMs - a.forMs);
  }

  /**
   * What each tenant has waiting and running, and what its runs cost in the last `windowMs`, which is
   * 5 to 10 minutes. Tenants beyond 5,000 are summed under an empty name.
   */
  async tenants(queue: string | QueueId): Promise<{ windowMs: number; tenants: TenantUsage[] }> {
    return parseTenants(await this.#run(await this.#resolve(queue), 'tenants', {}));
  }

  /** A key's present state and its last runs. */
  async inspect(queue: string | QueueId, key: string): Promise<KeyReport> {
    return parseKeyReport(key, await this.#run(await this.#resolve(queue), 'inspect', { key }));
  }

  /**
   * Queues a key now, ahead of its tenant's others, and ends its backoff or quarantine. A pause still
   * applies. `tenant` is for a key that is not queued; by default it is that of the key's last run.
   */
  async force(
    queue: string | QueueId,
    key: string,
    { tenant }: { tenant?: string } = {},
  ): Promise<void> {
    const input = { key, tenant, defaultTenant: toAddRequest(key, 0).tenant };
    await this.#run(await this.#resolve(queue), 'force', input);
  }

  /**
   * Queues failing and terminal keys now, even quarantined ones: those given, or all. Returns how
   * many there were. Any other key is left alone.
   */
  async retry(queue: string | QueueId, keys?: readonly string[]): Promise<number> {
    const id = await this.#resolve(queue);
    const { client, keys: layout } = this.#redis;
    const read = (set: string) =>
      this.#ask(
        `use queue "${id.name}"`,
        client.zrange(prefixOf(layout, 'queue', id) + set, 0, '-1'),
      );
    const all = keys ?? [
      ...new Set([...(await read('failing')), ...(await read('store:terminal:at'))]),
    ];
    let retried = 0;
    for (let at = 0; at < all.length; at += longestPage) {
      const reply = await this.#run(id, 'retry', { keys: all.slice(at, at + longestPage) });
      retried += reply.retried;
    }
    return retried;
  }

  /**
   * Stops keys from starting, on every replica. Runs in progress go on, and so do adds. It waits up
   * to 5 s for a replica to record the pause.
   */
  pause(queue: string | QueueId): Promise<PauseResult> {
    return this.#decide(queue, true);
  }

  /** Undoes a pause, and is recorded in the same way. */
  resume(queue: string | QueueId): Promise<PauseResult> {
    return this.#decide(queue, false);
  }

  /**
   * Deletes the queue of an operator that is gone for good. Rejects while it has a live worker.
   * With a `client`, a pause in its Lease is lifted too.
   */
  async remove(queue: string | QueueId): Promise<void> {
    const id = await this.#resolve(queue);
    const action = `remove queue "${id.name}"`;
    const removalKey = removalKeyOf(this.#redis.keys, id);
    const { workers, resumed } = await this.#run(id, 'remove', { removalKey });
    if (workers > 0) throw new Error(`cannot ${action}: stop its workers first`);
    await this.#ask(action, this.#registry.remove(id));
    if (resumed) await this.#writeLease(id, resumed);
  }

  /**
   * Deletes a queue's run history, to make room in a full Redis.
   * @internal
   */
  async dropHistory(id: QueueId): Promise<void> {
    await this.#run(id, 'dropHistory', {});
  }

  /**
   * Removes each queue of release 0.1 that has no live worker, and that queues in namespaces have
   * replaced. A pause passes to those, whose own Redis users cannot read it. A paused queue stays,
   * unlisted, for the namespaces that are still to come, until its replacements have been resumed.
   * @internal
   */
  async retireOldQueues(): Promise<void> {
    const ids = await this.#ask('list the queues', this.#registry.list());
    const kept = new Set(await this.#withoutReplaced(ids));
    for (const old of ids.filter((id) => !kept.has(id))) {
      const successors = ids.filter((id) => id.name === old.name && id !== old);
      const paused = (await this.status(old)).paused ? successors : [];
      const replies = await Promise.all(paused.map((id) => this.#run(id, 'pause', oldPause)));
      if (!replies.some(({ decision }) => decision.paused)) await this.remove(old);
    }
  }

  async #withoutReplaced(ids: QueueId[]): Promise<QueueId[]> {
    const successors = new Map(ids.filter((id) => id.namespace).map((id) => [id.name, id]));
    const isReplaced = async (id: QueueId) => {
      const successor = id.namespace ? undefined : successors.get(id.name);
      if (!successor || !(await findOldQueue(this.#redis, successor))) return false;
      return (await this.status(id).catch(() => undefined))?.workers === 0;
    };
    const replaced = await Promise.all(ids.map(isReplaced));
    return ids.filter((_, index) => !replaced[index]);
  }

  /** `isKnown` can vouch for a queue with a namespace that is not registered. */
  async #resolve(
    queue: string | QueueId,
    isKnown?: (id: QueueId) => Promise<boolean>,
  ): Promise<QueueId> {
    const text = typeof queue === 'string' ? queue : qualifiedName(queue);
    const colonAt = text.indexOf(':');
    const id = idOf('queue', text.slice(colonAt + 1), text.slice(0, Math.max(colonAt, 0)));
    const action = `find queue "${text}"`;
    if (colonAt >= 0 || isPlatformName(id.name)) {
      if ((await this.#ask(action, this.#registry.has(id))) || (await isKnown?.(id))) return id;
    } else {
      const found = this.#registry.find(id.name).then((ids) => this.#withoutReplaced(ids));
      const [first, ...others] = await this.#ask(action, found);
      if (first && others.length === 0) return first.namespace ? first : id;
      if (first) {
        const choices = [first, ...others].map(qualifiedName).sort().join(', ');
        throw new Error(`several queues are named "${text}"; choose one of ${choices}`);
      }
    }
    throw new Error(`there is no queue "${text}" in this Redis and installation`);
  }

  async #decide(queue: string | QueueId, paused: boolean): Promise<PauseResult> {
    // Redis may have forgotten a queue whose operator is down.
    const id = await this.#resolve(queue, async (it) => Boolean(await this.#leaseOf(it)?.read()));
    let reply = await this.#run(id, 'pause', { paused });
    const { decision } = reply;
    const deadline = systemClock.now() + timing.pauseConfirmMs;
    while (reply.workers > 0 && reply.durable === undefined && systemClock.now() < deadline) {
      await sleep(systemClock, timing.retry.baseMs);
      reply = await this.#run(id, 'pause', decision);
    }
    if (reply.durable === undefined) return this.#writeLease(id, decision);
    const reason = 'its replicas have no Kubernetes client, or no rights on Leases';
    return reply.durable ? { durable: true } : { durable: false, reason };
  }

  #leaseOf({ name, namespace }: QueueId): PauseLease | undefined {
    const { client, platformNamespace } = this.#options;
    const home = isPlatformName(name) ? platformNamespace : namespace;
    return client && home ? new PauseLease(client, home, name) : undefined;
  }

  async #writeLease(id: QueueId, decision: PauseDecision): Promise<PauseResult> {
    const lease = this.#leaseOf(id);
    if (!lease) return { durable: false, reason: 'no replica has recorded it in a Lease' };
    return retry(() => lease.write(decision), {
      clock: systemClock,
      backoff: timing.retry,
      timeoutMs: timing.pauseConfirmMs,
      shouldRetry: (error) => error instanceof ConflictError || error instanceof AlreadyExistsError,
    }).then(
      () => ({ durable: true }),
      (error: unknown) => ({ durable: false, reason: messageOf(error) }),
    );
  }

  /** An operation that meets damage rebuilds the queue and does nothing else, so it is sent again. */
  async #run<Op extends keyof AdminOps>(id: QueueId, op: Op, input: AdminOps[Op]['input']) {
    const { client, keys } = this.#redis;
    const action = `use queue "${id.name}"`;
    const send = () =>
      this.#ask(action, adminScript.run(client, prefixOf(keys, 'queue', id), { op, input }));
    let reply = await send();
    if (reply.damage !== undefined) reply = await send();
    if (reply.damage === undefined) return reply;
    throw new Error(`cannot ${action}: its records are damaged: ${reply.damage}`);
  }

  /** Passes on only the message of the client's error, since the rest can contain a password. */
  #ask<T>(action: string, reply: Promise<T>): Promise<T> {
    return reply.catch((error: unknown) => {
      throw new Error(`cannot ${action}: ${this.#redis.problem() ?? messageOf(error)}`);
    });
  }
}
