import { randomUUID } from 'node:crypto';
import type { RedisConnection } from 'coppice/redis';
import type { Counter } from 'coppice/telemetry';
import type { AddOptions, Handler, Worker, WorkOptions, Workqueue } from '../contract.ts';
import { checkConcurrency, toAdd } from '../input.ts';
import { Listeners } from '../listeners.ts';
import { labelsOf } from '../metrics.ts';
import type { Runner } from '../runner.ts';
import { Alarm } from './alarm.ts';
import { prefixOf, registryOf } from './layout.ts';
import { Outbox } from './outbox.ts';
import { workScript, type WorkOps } from './protocol.ts';
import { Session } from './session.ts';
import { timing } from './timing.ts';
import { startWorker } from './worker.ts';

/** One replica's end of a queue in Redis. */
export class RedisQueue implements Workqueue {
  readonly #redis: RedisConnection;
  readonly #runner: Runner;
  readonly #prefix: string;
  readonly #session: Session<WorkOps>;
  readonly #outbox: Outbox;
  readonly #alarm: Alarm;
  readonly #resets: Listeners<[AddOptions]>;
  readonly #workers = new Map<string, { slots: number; handle: Worker }>();
  readonly #losses: Counter<'name' | 'controller'>;
  readonly #recoveries: Counter<'name' | 'controller'>;
  readonly #beating: Promise<void>;
  readonly #onClosed: () => void;
  /** How many workers had left the queue when this replica last heard. */
  #departures: number | undefined;
  #closing: Promise<void> | undefined;
  #drained = false;
  #lostAt = -Infinity;

  constructor(redis: RedisConnection, runner: Runner, onClosed: () => void) {
    const { metrics, telemetry } = runner;
    const { log, clock } = telemetry;
    const prefix = prefixOf(redis.keys, 'queue', runner.name);
    const onLoss = () => this.#lost();
    this.#redis = redis;
    this.#runner = runner;
    this.#prefix = prefix;
    this.#onClosed = onClosed;
    this.#session = new Session({ redis, script: workScript, prefix, log, onLoss });
    this.#outbox = new Outbox((items) => this.#call('add', { items }), clock);
    this.#alarm = new Alarm(clock);
    this.#resets = new Listeners(log);
    this.#losses = metrics.counter(
      'workqueue_redis_losses_total',
      'Times that Redis had lost data.',
    );
    this.#recoveries = metrics.counter(
      'workqueue_recovered_keys_total',
      'Keys taken back from a worker that died or stalled.',
    );
    metrics.gauge('workqueue_unsent_adds', 'Adds held for Redis.', () => this.#outbox.size);
    this.#beating = this.#keepBeating();
  }

  add(key: string, options?: AddOptions): void {
    this.addAfter(key, 0, options);
  }

  addAfter(key: string, ms: number, options?: AddOptions): void {
    this.#outbox.add(toAdd(key, ms, options));
  }

  flush(signal?: AbortSignal): Promise<void> {
    return this.#outbox.flush(signal);
  }

  onReset(listener: (options: AddOptions) => void): Disposable {
    return this.#resets.add(listener);
  }

  /** Tells the queue that Redis is within reach again. */
  reconnected(): void {
    this.#alarm.ring();
    this.#outbox.retryNow();
  }

  work(handler: Handler, options: WorkOptions): Worker {
    checkConcurrency(this.#runner.name, options);
    if (this.#closing) throw new Error(`queue "${this.#runner.name}" is closed`);
    const worker = { id: randomUUID(), slots: options.concurrency };
    const stop = startWorker(handler, {
      worker,
      redis: this.#redis,
      prefix: this.#prefix,
      runner: this.#runner,
      telemetry: this.#runner.telemetry,
      next: (input) => this.#next(input),
      wrote: (key, writes) => this.#outbox.wrote(key, writes),
    });
    let stopping: Promise<void> | undefined;
    const leave = async () => {
      const stopped = stop();
      this.#workers.set(worker.id, { slots: 0, handle });
      this.#alarm.ring();
      await stopped;
      this.#workers.delete(worker.id);
      await this.#beat(worker.id);
    };
    const handle: Worker = {
      problem: () => this.#session.problem(),
      [Symbol.asyncDispose]: () => (stopping ??= leave()),
    };
    this.#workers.set(worker.id, { slots: worker.slots, handle });
    return handle;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  async #close(): Promise<void> {
    const { name, telemetry } = this.#runner;
    await Promise.all(this.#workers.values().map(async (w) => w.handle[Symbol.asyncDispose]()));
    this.#drained = true;
    this.#alarm.ring();
    const closed = new Error(`queue "${name}" was closed before Redis had its adds`);
    await Promise.all([this.#beating, this.#outbox.close(closed)]);
    const unsent = this.#outbox.size;
    if (unsent > 0) telemetry.log.warn({ unsent }, 'closing with adds that did not reach Redis');
    this.#runner[Symbol.dispose]();
    this.#onClosed();
  }

  async #call<Op extends keyof WorkOps>(op: Op, input: WorkOps[Op]['input']) {
    const { name, metrics, telemetry } = this.#runner;
    const reply = await this.#session.call(op, input);
    metrics.added(reply.added ?? 0);
    for (const { key, deaths } of reply.recovered ?? []) {
      this.#recoveries.inc(labelsOf(name));
      const fate = deaths > 1 ? 'again, so the key is quarantined' : 'and the key is queued again';
      telemetry.log.warn({ key, deaths }, `a worker died or stalled during a run ${fate}`);
    }
    return reply;
  }

  async #next(input: WorkOps['next']['input']) {
    const reply = await this.#call('next', input);
    const sinceLoss = this.#runner.telemetry.clock.now() - this.#lostAt;
    if (reply.turn && sinceLoss < timing.afterLossMs) reply.turn.recovered = true;
    return reply;
  }

  async #keepBeating(): Promise<void> {
    const { name } = this.#runner;
    const { client, keys } = this.#redis;
    while (!this.#drained) {
      // In a cluster the registry is on another node, whose losses no session would notice.
      if (await this.#beat()) client.sadd(registryOf(keys, name), name).catch(() => undefined);
      await this.#alarm.sleep(timing.beatMs);
    }
  }

  /** Says whether Redis answered. If not, the next beat makes up for this one. */
  async #beat(left?: string): Promise<boolean> {
    const workers = Object.fromEntries(this.#workers.entries().map(([id, w]) => [id, w.slots]));
    const reply = await this.#call('beat', { workers, left }).catch(() => undefined);
    if (!reply) return false;
    const known = this.#departures ?? reply.departures;
    this.#departures = reply.departures;
    // The worker that left may have run an older release on keys that this replica queued.
    if (reply.departures > known + (left === undefined ? 0 : 1)) {
      this.#reset({ priority: 'low', event: `departure ${reply.departures}` });
    }
    return true;
  }

  #lost(): void {
    this.#runner.telemetry.log.warn('Redis has lost data; queueing every key again');
    this.#losses.inc(labelsOf(this.#runner.name));
    this.#departures = undefined;
    this.#lostAt = this.#runner.telemetry.clock.now();
    this.#alarm.ring();
    this.#reset({ priority: 'low' });
  }

  #reset(options: AddOptions): void {
    if (!this.#closing) this.#resets.emit(options);
  }
}
