import { setMaxListeners } from 'node:events';
import { sleep } from '#base';
import type { Check } from 'coppice/telemetry';
import { awaitOrAbandon } from '../keyed/abortable.ts';
import type { RunningController } from '../object/controller.ts';
import type { OperatorOptions } from './options.ts';
import type { Runtime } from './runtime.ts';

/** What has been registered with an operator. */
export interface Plan {
  controllers: ((runtime: Runtime) => RunningController)[];
  tasks: ((runtime: Runtime) => Promise<void> | void)[];
  checks: Check[];
}

/** A namespace whose first list hangs delays readiness by no more than this. */
const settleLimitMs = 15_000;

/** Runs the controllers and tasks, from when the scope is known until it is told to stop or one fails. */
export class Supervisor {
  readonly #plan: Plan;
  readonly #graceMs: number;
  readonly #stop = new AbortController();
  readonly #stopping = Promise.withResolvers<undefined>();
  readonly #controllers: RunningController[] = [];
  readonly #running: Promise<void>[] = [];
  #phase: string | undefined = 'the scope is not known yet';
  #failure: { error: unknown } | undefined;

  constructor({ shutdownGraceMs = 20_000 }: OperatorOptions, plan: Plan) {
    this.#plan = plan;
    this.#graceMs = shutdownGraceMs;
    setMaxListeners(0, this.signal);
  }

  get signal(): AbortSignal {
    return this.#stop.signal;
  }

  readonly problem: Check = () => {
    if (this.signal.aborted) return 'stopping';
    const checks = [...this.#controllers.map((it) => () => it.problem()), ...this.#plan.checks];
    return (
      this.#phase ??
      checks
        .values()
        .map((check) => check())
        .find((found) => found !== undefined)
    );
  };

  stop(): void {
    this.#stop.abort(new Error('the operator is stopping'));
    this.#stopping.resolve(undefined);
  }

  /** Stops the operator if `work` fails, and has stopping wait for it. */
  watch(work: Promise<void>): void {
    const guarded = work.catch((error: unknown) => {
      if (!this.signal.aborted) this.#failure = { error };
      this.stop();
    });
    this.#running.push(guarded);
  }

  async run(runtime: Runtime, scopeKnown: Promise<void>): Promise<void> {
    await Promise.race([scopeKnown, this.#stopping.promise]);
    if (!this.signal.aborted) this.watch(this.#begin(runtime));
    await this.#stopping.promise;
    await this.#drain(runtime);
    if (this.#failure) throw this.#failure.error;
  }

  async #begin(runtime: Runtime): Promise<void> {
    const { signal } = this;
    for (const start of this.#plan.controllers) this.#controllers.push(start(runtime));
    for (const task of this.#plan.tasks) this.watch((async () => task(runtime))());
    this.#phase = 'the cache is syncing';
    await Promise.race([
      runtime.cache.settled(signal),
      sleep(runtime.telemetry.clock, settleLimitMs, signal),
    ]);
    this.#phase = undefined;
  }

  async #drain({ telemetry: { clock, log } }: Runtime): Promise<void> {
    log.info('stopping');
    const hurry = new AbortController();
    const cancel = clock.after(this.#graceMs, () => {
      log.warn('the grace period is over; aborting what still runs');
      for (const controller of this.#controllers) controller.abortAll();
      hurry.abort();
    });
    const tasks = awaitOrAbandon(Promise.all(this.#running), {
      signal: hurry.signal,
      graceMs: 0,
      clock,
    });
    await Promise.allSettled([tasks, ...this.#controllers.map((it) => it[Symbol.asyncDispose]())]);
    cancel();
  }
}
