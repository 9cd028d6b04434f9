import { randomUUID } from 'node:crypto';
import {
  QueueKeys,
  RedisConnection as BullConnection,
  RedisQueueBackend,
  type JobJson,
  type MinimalJob,
  type WorkerOptions,
} from 'bullmq';
import { backoffMs, sleep } from '#base';
import { messageOf } from 'coppice/kube';
import type { RedisConnection } from 'coppice/redis';
import type { Telemetry } from 'coppice/telemetry';
import type { Outcome, Turn } from '../runner.ts';
import { Deadline } from './deadline.ts';
import { Idle } from './idle.ts';
import type { WorkOps } from './protocol.ts';
import { timing } from './timing.ts';

type Next = WorkOps['next'];

export interface JobsOptions {
  redis: RedisConnection;
  telemetry: Telemetry;
  worker: { id: string; slots: number };
  next(input: Next['input']): Promise<Next['reply']>;
}

/**
 * The storage side of a BullMQ worker. BullMQ keeps the slots filled, renews the locks and finds
 * the expired ones. This class replaces how a job is chosen and ended, which is where BullMQ lacks
 * fairness and per-key state, and turns each renewal into a deadline. No method rejects, since
 * BullMQ answers a rejection with a pause of many seconds.
 */
export class Jobs extends RedisQueueBackend {
  readonly #options: JobsOptions;
  readonly #idle: Idle;
  readonly #taken = new Map<string, { turn: Turn; deadline: Deadline }>();
  /** The ids of takes that got no reply. Redis may have locked a key for each. */
  readonly #unanswered: string[] = [];
  readonly #failing = new Set<string>();
  readonly #stopping = new AbortController();
  #justTook = false;

  constructor(name: string, bull: WorkerOptions, options: JobsOptions) {
    const layout = new QueueKeys(bull.prefix);
    const toKey = (type: string) => layout.toKey(name, type);
    const connection = new BullConnection(bull.connection, {
      shared: true,
      blocking: false,
      skipVersionCheck: true,
      skipWaitingForReady: true,
    });
    super(connection, name, layout.getKeys(name), toKey, bull);
    this.#options = options;
    this.#idle = new Idle(options.redis, toKey('marker'), options.telemetry.clock);
  }

  /** The key that a job stands for. */
  taken(id = ''): { turn: Turn; deadline: Deadline } {
    const taken = this.#taken.get(id);
    if (!taken) throw new Error(`job "${id}" was not taken by this worker`);
    return taken;
  }

  override async moveToActive(token: string): Promise<unknown[]> {
    // BullMQ starts no job until it is told of none or has filled every slot, at a round trip each.
    // So it is told of none after each. If there are more, its wait ends at once.
    const job = this.#justTook || this.#idle.drained ? [] : await this.#next(undefined, token);
    this.#justTook = Boolean(job?.length);
    return job ?? [];
  }

  /** Ends a run and starts the next in one round trip. `outcome` is what the processor returned. */
  // eslint-disable-next-line max-params -- the signature is BullMQ's
  override async moveToCompleted(
    { id = '' }: Pick<MinimalJob, 'id'>,
    outcome: unknown,
    _remove: unknown,
    token: string,
    fetchNext: boolean,
  ): Promise<{ result: unknown[]; finishedOn: number }> {
    const { signal } = this.#stopping;
    this.#taken.get(id)?.deadline[Symbol.dispose]();
    this.#taken.delete(id);
    for (let failures = 1; ; failures++) {
      const last = signal.aborted;
      const finish = { ...(outcome as Outcome), id };
      const result = await this.#next(finish, fetchNext && !last ? token : undefined);
      if (result ?? last) return { result: result ?? [], finishedOn: Date.now() };
      await sleep(this.#options.telemetry.clock, backoffMs(failures, timing.retry), signal);
    }
  }

  override async extendLocks(ids: string[], tokens: string[], ms: number): Promise<string[]> {
    const askedAt = this.#options.telemetry.clock.now();
    const lost = await this.#attempt('renew locks', () => super.extendLocks(ids, tokens, ms));
    if (!lost) return [];
    for (const id of ids) {
      const deadline = this.#taken.get(id)?.deadline;
      if (lost.includes(id)) deadline?.lose('is gone from Redis');
      else deadline?.extend(askedAt);
    }
    return [];
  }

  override async moveStalledJobsToWait(): Promise<string[]> {
    return (
      (await this.#attempt('look for stalled runs', () => super.moveStalledJobsToWait())) ?? []
    );
  }

  override async waitForJob(): Promise<null> {
    await this.#idle.wait();
    return null;
  }

  /** BullMQ calls this when the worker begins to close. */
  override disconnectBlocking(): Promise<void> {
    this.#stopping.abort();
    this.#idle.close();
    return Promise.resolve();
  }

  /** Runs one of BullMQ's scripts. Gives nothing on a failure, and logs the first of a series. */
  async #attempt<T>(action: string, script: () => Promise<T>): Promise<T | undefined> {
    const { redis, telemetry } = this.#options;
    if (redis.problem()) return undefined;
    try {
      const result = await script();
      this.#failing.delete(action);
      return result;
    } catch (error) {
      if (!this.#failing.has(action))
        telemetry.log.warn({ cause: messageOf(error) }, `cannot ${action}`);
      this.#failing.add(action);
      return undefined;
    }
  }

  /** Gives BullMQ's tuple for the next job, an empty one for none, and nothing on a failure. */
  async #next(finish: Next['input']['finish'], token?: string): Promise<unknown[] | undefined> {
    const {
      telemetry: { clock },
      worker,
    } = this.#options;
    const id = (token === undefined ? undefined : this.#unanswered.pop()) ?? randomUUID();
    const take =
      token === undefined ? undefined : { id, token, worker: worker.id, slots: worker.slots };
    const askedAt = clock.now();
    const reply = await this.#options.next({ finish, take }).catch(() => undefined);
    this.#idle.observe(reply);
    if (take && !reply) this.#unanswered.push(id);
    if (!reply?.turn) return reply && [];
    this.#taken.set(id, { turn: reply.turn, deadline: new Deadline(askedAt, clock) });
    const job: Partial<JobJson> = { id, name: 'run', opts: {}, processedOn: Date.now() };
    return [job, id];
  }
}
