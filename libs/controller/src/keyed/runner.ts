import { randomUUID } from 'node:crypto';
import { readingFor } from 'coppice/cache';
import { ConflictError, type ObjectName } from 'coppice/kube';
import type { Logger } from 'coppice/telemetry';
import type { Run, RunResult } from 'coppice/workqueue';
import type { Runtime } from '../operator/runtime.ts';
import { awaitOrAbandon } from './abortable.ts';
import type { ControllerDefinition, RunOutcome } from './definition.ts';
import type { Intake } from './intake.ts';
import type { ControllerMetrics } from './metrics.ts';
import { TerminalError } from './options.ts';
import { fromQueueKey } from './queue-key.ts';
import { RunClient } from './run-client.ts';
import { RunVersions } from './run-versions.ts';

/** A deferred key also stays on the queue, in case this replica dies before its lists come. */
const deferredRetryMs = 5_000;
/** How long an aborted run has to return before it is abandoned. */
const abortGraceMs = 5_000;

const hasReturned = new Error(
  'write refused: the reconcile has already returned; is an await missing?',
);
const leftScope = new Error('the object has left the scope');

/** A conflict is how optimistic concurrency works, and the first retry usually resolves it. */
const isEarlyConflict = (error: unknown, failures: number) =>
  error instanceof ConflictError && failures < 3;

/** One run in this process. */
interface ActiveRun {
  readonly key: ObjectName;
  readonly run: Run;
  readonly abort: AbortController;
  readonly log: Logger;
}

/** Turns a key from the queue into one run: behind the barrier, fenced, timed and counted. */
export class KeyRunner {
  readonly #runtime: Runtime;
  readonly #definition: ControllerDefinition;
  readonly #metrics: ControllerMetrics;
  readonly #active = new Set<ActiveRun>();

  constructor(runtime: Runtime, definition: ControllerDefinition, metrics: ControllerMetrics) {
    this.#runtime = runtime;
    this.#definition = definition;
    this.#metrics = metrics;
  }

  get activeCount(): number {
    return this.#active.size;
  }

  /** The queue's handler. It rejects if the key is to be retried. */
  async handle(run: Run, intake: Intake): Promise<RunResult | undefined> {
    const log = this.#runtime.telemetry.log.child({
      controller: this.#definition.name,
      key: run.key,
      tenant: run.tenant,
      reconcileID: randomUUID(),
    });
    const active = { key: fromQueueKey(run.key), run, abort: new AbortController(), log };
    const lockLost = () => active.abort.abort(run.signal.reason);
    if (run.signal.aborted) lockLost();
    run.signal.addEventListener('abort', lockLost);
    this.#active.add(active);
    try {
      const outcome = await this.#admitAndRun(active, intake).catch((error: unknown) => {
        if (this.#isInScope(active.key)) throw error;
        return 'out-of-scope' as const;
      });
      if (typeof outcome !== 'string') return outcome;
      log.debug({ reason: outcome }, 'not reconciling');
      if (outcome === 'out-of-scope') intake.noteDropped(active.key);
      this.#metrics.skipped(outcome);
      return outcome === 'not-synced' ? { requeueAfterMs: deferredRetryMs } : undefined;
    } finally {
      run.signal.removeEventListener('abort', lockLost);
      this.#active.delete(active);
      active.abort.abort(hasReturned);
    }
  }

  /** Aborts the runs whose namespaces have left the scope. */
  abortOutOfScope(): void {
    for (const { key, abort } of this.#active) if (!this.#isInScope(key)) abort.abort(leftScope);
  }

  abortAll(why: string): void {
    for (const { abort } of this.#active) abort.abort(new Error(why));
  }

  #isInScope({ namespace }: ObjectName): boolean {
    return namespace === undefined || this.#runtime.cache.covers(namespace);
  }

  async #admitAndRun(active: ActiveRun, { barrier }: Intake): Promise<RunOutcome> {
    const { key, run, abort } = active;
    if (!this.#isInScope(key)) return 'out-of-scope';
    if (!(await barrier.admit(key, run.versions, abort.signal))) return 'not-synced';

    const { clock } = this.#runtime.telemetry;
    const { timeoutMs = 120_000 } = this.#definition;
    const versions = new RunVersions(run);
    const startedAt = clock.now();
    const cancelTimeout = clock.after(timeoutMs, () => {
      this.#metrics.timedOut();
      abort.abort(new Error(`the reconcile took more than ${timeoutMs} ms`));
    });
    try {
      const outcome = await awaitOrAbandon(this.#run(active, versions), {
        signal: abort.signal,
        graceMs: Math.min(timeoutMs, abortGraceMs),
        clock,
      });
      if (typeof outcome !== 'string')
        this.#metrics.finished(outcome ? 'requeue_after' : 'success', clock.now() - startedAt);
      return outcome;
    } catch (thrown) {
      const error: unknown = abort.signal.aborted ? abort.signal.reason : thrown;
      if (this.#isInScope(key)) this.#reportFailure(active, error, clock.now() - startedAt);
      if (error instanceof TerminalError) return undefined;
      throw error;
    } finally {
      cancelTimeout();
      barrier.afterWrites(key, versions.written);
    }
  }

  async #run({ key, run, abort, log }: ActiveRun, versions: RunVersions): Promise<RunOutcome> {
    const { cache, client: base } = this.#runtime;
    const { signal } = abort;
    const { tenant, failures } = run;
    const assertHeld = () => {
      signal.throwIfAborted();
      run.assertHeld();
    };
    const client = new RunClient(base, { cache, versions, signal, assertHeld });
    const context = { client, cache, log, signal, key: run.key, tenant, failures, assertHeld };
    const outcome = await readingFor(key.namespace, () =>
      this.#definition.run(key, context, versions),
    );
    // A reconcile that returns because it was aborted has not done its work.
    signal.throwIfAborted();
    return outcome;
  }

  #reportFailure({ run, log }: ActiveRun, err: unknown, ms: number): void {
    const { isRoutineError = isEarlyConflict } = this.#definition;
    const level = isRoutineError(err, run.failures) ? 'debug' : 'error';
    log[level]({ err, failures: run.failures + 1 }, 'the reconcile failed');
    this.#metrics.finished('error', ms);
    if (err instanceof TerminalError) this.#metrics.terminal();
  }
}
