import { isDeepStrictEqual } from 'node:util';
import { backoffMs, sleep } from '#base';
import { ConflictError, NotFoundError, type KubeClient } from 'coppice/kube';
import type { Counter, Telemetry } from 'coppice/telemetry';
import { OperatorScope } from 'coppice/tenancy';
import type { Run } from 'coppice/workqueue';
import { namespaceStatusesOf, type NamespaceStatus } from '../plan/namespace-status.ts';
import { nextStatus, type StatusChange } from '../plan/status.ts';
import { revisionOf, scopeKey } from '../plan/effective-spec.ts';
import { newest } from '../state/scopes.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { publish } from './config-map.ts';

/** A change was worked out from a spec that is no longer the scope's. */
export class OutdatedError extends Error {
  override readonly name = 'OutdatedError';

  constructor(key: string) {
    super(`the OperatorScope "${key}" has changed`);
  }
}

export interface StatusUpdate extends Omit<StatusChange, 'entries'> {
  /** A namespace, and what becomes of its entry. */
  readonly entry?: readonly [string, (old: NamespaceStatus) => NamespaceStatus];
}

interface Request extends PromiseWithResolvers<OperatorScope> {
  readonly basis: OperatorScope;
  readonly run: Pick<Run, 'assertHeld'>;
  readonly change: StatusUpdate;
}

interface Options {
  readonly client: KubeClient;
  readonly view: Pick<ClusterState, 'effectiveSpecOf'> & {
    scopes: Pick<ClusterState['scopes'], 'all' | 'learn'>;
  };
  readonly telemetry: Telemetry;
  /** Has a scope's own run try its ConfigMap again. */
  readonly retry: (key: string) => void;
}

/** While changes keep coming, each write is followed by a rest as long as itself, and this at least. */
const leastRestMs = 50;
const mostConflicts = 8;

/**
 * Writes statuses, which can be large. A change to an idle scope is written at once; those that come
 * during a write go together in the next. Replicas take turns by the resource version.
 */
export class StatusWriter {
  readonly #options: Options;
  readonly #writes: Counter<'result'>;
  /** What is waiting, for each scope that is being written. */
  readonly #waiting = new Map<string, Request[]>();

  constructor(options: Options) {
    this.#options = options;
    this.#writes = options.telemetry.metrics.counter({
      name: 'coppice_operator_scope_status_writes_total',
      help: "Writes of an OperatorScope's status, by result: written, conflict or error.",
      labels: ['result'],
    });
  }

  /** Resolves with the scope once its status, and its ConfigMap if it can, show `change`. */
  write(basis: OperatorScope, run: Request['run'], change: StatusUpdate): Promise<OperatorScope> {
    const key = scopeKey(basis);
    const request = { ...Promise.withResolvers<OperatorScope>(), basis, run, change };
    if (!this.#waiting.get(key)?.push(request)) {
      const waiting = [request];
      this.#waiting.set(key, waiting);
      void this.#drain(key, waiting);
    }
    return request.promise;
  }

  async #drain(key: string, waiting: Request[]): Promise<void> {
    const { clock } = this.#options.telemetry;
    while (waiting.length > 0) {
      const batch = waiting.splice(0);
      const startedAt = clock.now();
      const [result] = await Promise.allSettled([this.#commit(key, batch)]);
      // A promise settles only once, so those that were turned away stay so.
      for (const { resolve, reject } of batch) {
        if (result.status === 'fulfilled') resolve(result.value);
        else reject(result.reason);
      }
      if (waiting.length > 0) await sleep(clock, Math.max(clock.now() - startedAt, leastRestMs));
    }
    this.#waiting.delete(key);
  }

  async #commit(key: string, batch: Request[]): Promise<OperatorScope> {
    const { client, view, telemetry, retry } = this.#options;
    let scope = batch.map(({ basis }) => basis).reduce(newest);
    for (let conflicts = 0; ; conflicts++) {
      try {
        scope = await this.#put(newest(scope, view.scopes.all.get(key) ?? scope), batch);
        break;
      } catch (error) {
        this.#writes.inc({ result: error instanceof ConflictError ? 'conflict' : 'error' });
        if (error instanceof NotFoundError) throw new OutdatedError(key);
        if (!(error instanceof ConflictError) || conflicts === mostConflicts) throw error;
        await sleep(telemetry.clock, backoffMs(conflicts + 1, { baseMs: 2, maxMs: 200 }));
        scope = await client.get(OperatorScope, scope.metadata);
      }
    }
    view.scopes.learn(scope);
    if (scope.spec.configMapName && batch.some(({ change }) => change.entry)) {
      // A ConfigMap that cannot be written must not hold up a revocation.
      await publish(client, scope, { create: false }).catch(() => retry(key));
    }
    return scope;
  }

  async #put(scope: OperatorScope, batch: Request[]): Promise<OperatorScope> {
    const entries = new Map<string, NamespaceStatus>();
    let change: StatusChange = { entries };
    const admitted = batch.filter((request) => admit(request, scope));
    if (admitted.length === 0) return scope;
    for (const {
      change: { entry, ...rest },
    } of admitted) {
      change = { ...change, ...rest };
      if (entry) entries.set(entry[0], entry[1](namespaceStatusesOf(scope).get(entry[0]) ?? {}));
    }
    const status = nextStatus(scope, this.#options.view.effectiveSpecOf(scope), change);
    if (isDeepStrictEqual(status, scope.status)) return scope;
    const { managedFields, ...metadata } = scope.metadata;
    const written = await this.#options.client.updateStatus({ ...scope, metadata, status });
    this.#writes.inc({ result: 'written' });
    return written;
  }
}

/**
 * Turns a request away if its run may have lost its key, or `scope` has another spec than it saw.
 * The word that all is settled needs the same terms too: a role that has appeared makes new work.
 */
function admit({ basis, run, change, reject }: Request, scope: OperatorScope): boolean {
  try {
    run.assertHeld();
    const { uid, generation } = basis.metadata;
    const isSameSpec = uid === scope.metadata.uid && generation === scope.metadata.generation;
    if (isSameSpec && (!change.settled || revisionOf(basis) === revisionOf(scope))) return true;
    throw new OutdatedError(scopeKey(scope));
  } catch (error) {
    reject(error);
    return false;
  }
}
