import { isDeepStrictEqual } from 'node:util';
import { retry, sleep } from '#base';
import type { KeyedContext, Runtime } from 'coppice/controller';
import { ConflictError, NotFoundError, type KubeClient } from 'coppice/kube';
import type { Counter } from 'coppice/telemetry';
import { OperatorScope } from 'coppice/tenancy';
import { statusEntriesOf, type StatusEntry } from '../plan/status-entry.ts';
import { nextStatus, type StatusChange } from '../plan/status.ts';
import { revisionOf, scopeKey } from '../plan/effective-spec.ts';
import { newest } from '../state/scopes.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { publish } from './config-map.ts';

/** A change was computed from a spec that is no longer the scope's. */
export class OutdatedError extends Error {
  override readonly name = 'OutdatedError';
  override readonly message = 'the OperatorScope has changed';
}

export interface StatusUpdate extends Omit<StatusChange, 'entries'> {
  /** A namespace, and what becomes of its entry. */
  readonly entry?: readonly [string, (old: StatusEntry) => StatusEntry];
}

interface PendingUpdate extends PromiseWithResolvers<OperatorScope> {
  /** The version of the scope that `change` was computed from. */
  readonly basis: OperatorScope;
  readonly run: Pick<KeyedContext, 'assertHeld'>;
  readonly change: StatusUpdate;
}

type StatusWriterOptions = Pick<Runtime, 'client' | 'telemetry'> & { readonly state: ClusterState };

/** While changes keep coming, each write is followed by a pause as long as itself, within these. */
const [minPauseMs, maxPauseMs] = [50, 2_000];
/** A write that hangs fails after this long, so that those behind it get their chance. */
const writeTimeoutMs = 15_000;

/**
 * Writes statuses, which can be large. A change to an idle scope is written at once; those that come
 * during a write go together in the next. Between replicas, the resource version decides.
 */
export class StatusWriter {
  readonly #options: StatusWriterOptions;
  readonly #writes: Counter<'result'>;
  /** What is waiting, for each scope that is being written. */
  readonly #waiting = new Map<string, PendingUpdate[]>();

  constructor(options: StatusWriterOptions) {
    this.#options = options;
    this.#writes = options.telemetry.metrics.counter({
      name: 'coppice_operator_scope_status_writes_total',
      help: "Writes of an OperatorScope's status, by result: written, conflict or error.",
      labels: ['result'],
    });
  }

  /**
   * Resolves with the scope once its status, and its ConfigMap if it can, show `change`. Rejects with
   * `OutdatedError` if the spec is no longer that of `basis`, and if the write fails or times out.
   */
  write(basis: OperatorScope, run: PendingUpdate['run'], change: StatusUpdate) {
    const key = scopeKey(basis);
    const update = { ...Promise.withResolvers<OperatorScope>(), basis, run, change };
    if (!this.#waiting.get(key)?.push(update)) {
      const waiting = [update];
      this.#waiting.set(key, waiting);
      void this.#drain(key, waiting);
    }
    return update.promise;
  }

  async #drain(key: string, waiting: PendingUpdate[]): Promise<void> {
    const { clock } = this.#options.telemetry;
    while (waiting.length > 0) {
      const batch = waiting.splice(0);
      const startedAt = clock.now();
      const written = this.#commit(key, batch);
      await Promise.allSettled([written]);
      // Callers resume only after the check below, so a run's next change finds the writer idle.
      // A promise settles only once, so an update that `admit` has rejected stays so.
      for (const { resolve } of batch) resolve(written);
      const pauseMs = Math.min(Math.max(clock.now() - startedAt, minPauseMs), maxPauseMs);
      if (waiting.length > 0) await sleep(clock, pauseMs);
    }
    this.#waiting.delete(key);
  }

  async #commit(key: string, batch: PendingUpdate[]): Promise<OperatorScope> {
    const { state, telemetry } = this.#options;
    const client = this.#options.client.with({ signal: AbortSignal.timeout(writeTimeoutMs) });
    const basis = batch.map((update) => update.basis).reduce(newest);
    const attempt = async (conflicts: number) => {
      const latest = conflicts > 0 ? await client.get(OperatorScope, basis.metadata) : basis;
      return this.#put(client, newest(latest, state.scopes.all.get(key) ?? latest), batch);
    };
    const scope = await retry(attempt, {
      clock: telemetry.clock,
      backoff: { baseMs: 2, maxMs: 200 },
      shouldRetry: (error, failures) => {
        this.#writes.inc({ result: error instanceof ConflictError ? 'conflict' : 'error' });
        return error instanceof ConflictError && failures <= 8;
      },
    }).catch((error: unknown) => {
      throw error instanceof NotFoundError ? new OutdatedError() : error;
    });
    state.scopes.update(scope);
    if (scope.spec.configMapName && batch.some(({ change }) => change.entry)) {
      // A ConfigMap that cannot be written must not block a revocation: the scope's run retries it.
      await publish(client, scope, { create: false }).catch(() => state.scopes.needsRun.emit(key));
    }
    return scope;
  }

  async #put(client: KubeClient, scope: OperatorScope, batch: PendingUpdate[]) {
    const entries = new Map<string, StatusEntry>();
    let change: StatusChange = { entries };
    const admitted = batch.filter((update) => admit(update, scope));
    if (admitted.length === 0) return scope;
    for (const { entry, ...rest } of admitted.map((update) => update.change)) {
      change = { ...change, ...rest };
      if (entry) entries.set(entry[0], entry[1](statusEntriesOf(scope).get(entry[0]) ?? {}));
    }
    const status = nextStatus(scope, this.#options.state.effectiveSpecOf(scope), change);
    if (isDeepStrictEqual(status, scope.status)) return scope;
    const { managedFields, ...metadata } = scope.metadata;
    const written = await client.updateStatus({ ...scope, metadata, status });
    this.#writes.inc({ result: 'written' });
    return written;
  }
}

/**
 * Rejects an update if its run may have lost the lock, or the spec has changed since it was computed.
 * `complete` needs the same effective spec too, because a role that has appeared makes new work.
 */
function admit({ basis, run, change, reject }: PendingUpdate, scope: OperatorScope): boolean {
  try {
    run.assertHeld();
    const { uid, generation } = basis.metadata;
    const isSameSpec = uid === scope.metadata.uid && generation === scope.metadata.generation;
    if (isSameSpec && (!change.complete || revisionOf(basis) === revisionOf(scope))) return true;
    throw new OutdatedError();
  } catch (error) {
    reject(error);
    return false;
  }
}
