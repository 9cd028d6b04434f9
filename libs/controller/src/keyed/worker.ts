import { randomUUID } from 'node:crypto';
import type { Informer } from 'coppice/cache';
import { ConflictError, parseKey, type Kind, type KubeObject } from 'coppice/kube';
import type { Logger } from 'coppice/telemetry';
import type { Run, RunResult } from 'coppice/workqueue';
import { awaitOrAbandon } from './abortable.ts';
import { takeTurn } from '../object/lifecycle.ts';
import { controllerMetrics, type Skip } from './metrics.ts';
import type { OwnedKinds } from '../object/owned-kinds.ts';
import { TerminalError, type ControllerOptions } from '../object/reconcile.ts';
import { RunClient } from './run-client.ts';
import { RunVersions } from './run-versions.ts';
import type { Runtime } from '../operator/runtime.ts';

interface Parts<T extends KubeObject> {
  name: string;
  kind: Kind<T>;
  options: ControllerOptions<T> & { concurrency: number; timeoutMs: number };
  runtime: Runtime;
  primary: Informer<T>;
  owned: OwnedKinds;
}

/** One run in this process. */
interface Attempt {
  run: Run;
  abort: AbortController;
  log: Logger;
}

/** The queue's handler: it turns a key into one reconcile, within that run's limits. */
export class KeyWorker<T extends KubeObject> implements Disposable {
  readonly #parts: Parts<T>;
  readonly #attempts = new Set<Attempt>();
  readonly #metrics: ReturnType<typeof controllerMetrics>;

  constructor(parts: Parts<T>) {
    this.#parts = parts;
    const workers = { active: () => this.#attempts.size, max: parts.options.concurrency };
    this.#metrics = controllerMetrics(parts.runtime.telemetry.metrics, parts.name, workers);
  }

  readonly handle = async (run: Run): Promise<RunResult | undefined> => {
    const { name, options, runtime } = this.#parts;
    const { clock, log } = runtime.telemetry;
    const fields = {
      controller: name,
      key: run.key,
      tenant: run.tenant,
      reconcileID: randomUUID(),
    };
    const attempt = { run, abort: new AbortController(), log: log.child(fields) };
    const { signal } = attempt.abort;
    const lose = () => attempt.abort.abort(run.signal.reason);
    const cancelTimeout = clock.after(options.timeoutMs, () => {
      this.#metrics.timedOut();
      attempt.abort.abort(new Error(`the reconcile took more than ${options.timeoutMs} ms`));
    });
    if (run.signal.aborted) lose();
    run.signal.addEventListener('abort', lose);
    this.#attempts.add(attempt);
    const startedAt = clock.now();
    try {
      const graceMs = Math.min(options.timeoutMs, 5_000);
      const result = await awaitOrAbandon(this.#reconcile(attempt), { signal, graceMs, clock });
      if (typeof result === 'string') {
        this.#skip(attempt, result);
        return undefined;
      }
      this.#metrics.finished(result ? 'requeue_after' : 'success', clock.now() - startedAt);
      return result;
    } catch (error) {
      this.#fail(attempt, error, clock.now() - startedAt);
      return undefined;
    } finally {
      cancelTimeout();
      run.signal.removeEventListener('abort', lose);
      this.#attempts.delete(attempt);
      attempt.abort.abort(ended); // A promise that the reconcile left behind must not write.
    }
  };

  /** Aborts the runs whose objects have left the scope. */
  evict(): void {
    for (const { run, abort } of this.#attempts) {
      if (!this.#inScope(run.key)) abort.abort(leftScope);
    }
  }

  abortAll(): void {
    for (const { abort } of this.#attempts) abort.abort(new Error('the operator is stopping'));
  }

  [Symbol.dispose](): void {
    this.#metrics[Symbol.dispose]();
  }

  #inScope(key: string): boolean {
    return this.#parts.primary.state(parseKey(key).namespace) !== undefined;
  }

  async #reconcile({
    run,
    abort: { signal },
    log,
  }: Attempt): Promise<RunResult | Skip | undefined> {
    const { kind, primary, runtime, owned } = this.#parts;
    const { cache } = runtime;
    const { key, tenant } = run;
    const name = parseKey(key);
    // Both are safe to drop: when this replica gains or regains a namespace, it queues all of it.
    const state = primary.state(name.namespace);
    if (state === undefined) return 'out-of-scope';
    if (state === 'forbidden' || state === 'kind-missing') return 'parked';

    const resource = primary.resource ?? (await runtime.client.discovery.resolve(kind));
    if (resource.namespaced !== (name.namespace !== undefined)) return 'absent';
    const versions = new RunVersions(run);
    const latest = () =>
      primary.getFresh(name, { ...versions.freshness(resource, name.namespace), signal });
    const object = await latest();
    if (!object) return 'absent';

    const assertHeld = () => run.assertHeld();
    const asked = new Set<string>();
    log.debug('reconciling');
    const result = await takeTurn(
      object,
      { ...this.#parts, resource, latest },
      {
        client: new RunClient(runtime.client, { cache, versions, signal, assertHeld }),
        cache,
        log,
        signal,
        key,
        tenant,
        watchOwned: (ref) => owned.watch(key, ref, { asked, signal }),
        event: (details) => runtime.events.record(object, details),
      },
    );
    // A reconcile that returns because it was aborted has not done its work.
    signal.throwIfAborted();
    owned.keep(key, asked);
    return result;
  }

  #skip({ run, log }: Attempt, reason: Skip): void {
    log.debug({ reason }, 'not reconciling');
    this.#metrics.skipped(reason);
    if (reason === 'absent' || reason === 'out-of-scope') this.#parts.owned.keep(run.key);
  }

  /** Throws if the key is to be retried. */
  #fail(attempt: Attempt, error: unknown, ms: number): void {
    const { run, log, abort } = attempt;
    if (!this.#inScope(run.key)) {
      this.#skip(attempt, 'out-of-scope');
      return;
    }
    const err: unknown = abort.signal.aborted ? abort.signal.reason : error;
    this.#metrics.finished('error', ms);
    // A conflict is how optimistic concurrency works, and the first retry usually settles it.
    const routine = err instanceof ConflictError && run.failures < 3;
    log[routine ? 'debug' : 'error']({ err, failures: run.failures + 1 }, 'the reconcile failed');
    if (!(err instanceof TerminalError)) throw err;
    this.#metrics.terminal();
  }
}

const ended = new Error('the reconcile has ended');
const leftScope = new Error('the object has left the scope');
