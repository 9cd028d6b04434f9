import { retry, type Clock } from '#base';
import type { EventDetails, ReconcileResult } from 'coppice/controller';
import {
  AlreadyExistsError,
  ConflictError,
  ForbiddenError,
  NotFoundError,
  type KubeClient,
  type KubeObject,
} from 'coppice/kube';
import type { Logger } from 'coppice/telemetry';
import type { SubnamespaceAnchor } from 'coppice/tenancy';
import type { Forest } from '../plan/forest.ts';
import type { WatcherState } from '../state/watcher-state.ts';

/** A warning, which applies for as long as each run repeats it. */
export interface Warning extends Pick<EventDetails, 'reason' | 'message'> {
  readonly object: KubeObject;
  /** The resource, if this is a collision that the metrics count. */
  readonly collision?: string;
}

/** The parent of each subnamespace that is being created or is not cached yet. Limits count them. */
export type PendingNamespaces = Map<string, string>;

/** One run for one namespace, with what it has found so far. */
export interface CopyRun {
  readonly name: string;
  readonly state: WatcherState;
  /** It reads from the server, and writes only while the run and the term last. */
  readonly client: KubeClient;
  readonly log: Logger;
  readonly clock: Clock;
  forest: Forest;
  /** Whether this run created the namespace, which is then known to be empty. */
  isNew: boolean;
  readonly warnings: Warning[];
  /** What failed. The other steps go on, and the run is repeated. */
  readonly errors: unknown[];
  /** Asks for another run, should no change bring one sooner. */
  requeueAfterMs?: number;
}

/** A run of the namespace controller, which has more to do than copies. */
export interface NamespaceRun extends CopyRun {
  readonly pending: PendingNamespaces;
  /** For each namespace, what admission undid of the last patch of its labels and annotations. */
  readonly undonePatches: Map<string, object>;
  /** The anchors that ask for this name, each as this run last read or wrote it. */
  anchors: readonly SubnamespaceAnchor[];
}

/** The wait after a write that lost a race, in case no event follows. */
export const staleRetryMs = 1000;

/** Whether a write failed only because the cache was behind. Its event is on the way. */
export function isStale(error: unknown): boolean {
  return [ConflictError, AlreadyExistsError, NotFoundError].some((type) => error instanceof type);
}

/** Runs one step, and says whether it succeeded. */
export async function attempt(run: CopyRun, step: () => Promise<unknown>): Promise<boolean> {
  try {
    await step();
    return true;
  } catch (error) {
    run.errors.push(error);
    return false;
  }
}

/** Ends a run: it throws the first real failure, or says when to run again, at the latest. */
export function resultOf(run: CopyRun, latestMs?: number): ReconcileResult {
  for (const error of run.errors) if (!isStale(error)) throw error;
  if (run.errors.length > 0)
    return { requeueAfterMs: Math.min(run.requeueAfterMs ?? Infinity, staleRetryMs) };
  return { requeueAfterMs: run.requeueAfterMs ?? latestMs };
}

/** Repeats a write that is refused because a new namespace or binding is not yet in effect. */
export function retryWhileNew<T>({ clock, isNew }: CopyRun, write: () => Promise<T>): Promise<T> {
  const shouldRetry = (error: unknown) =>
    isNew && (error instanceof ForbiddenError || error instanceof NotFoundError);
  return retry(write, { clock, shouldRetry, backoff: { baseMs: 3, maxMs: 500 }, timeoutMs: 1000 });
}
