import { retry, type Clock } from '#base';
import type { EventDetails } from 'coppice/controller';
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
export interface NamespaceRun {
  readonly name: string;
  readonly state: WatcherState;
  /** It reads from the server, and writes only while the run and the term last. */
  readonly client: KubeClient;
  readonly log: Logger;
  readonly clock: Clock;
  readonly pending: PendingNamespaces;
  /** For each namespace, what admission undid of the last patch of its labels and annotations. */
  readonly undonePatches: Map<string, object>;
  forest: Forest;
  /** The anchors that ask for this name, each as this run last read or wrote it. */
  anchors: readonly SubnamespaceAnchor[];
  /** Whether this run created the namespace, which is then known to be empty. */
  isNew: boolean;
  readonly warnings: Warning[];
  /** What failed. The other steps go on, and the run is repeated. */
  readonly errors: unknown[];
  /** Asks for another run, should no change bring one sooner. */
  requeueAfterMs?: number;
}

/** The wait after a write that lost a race, in case no event follows. */
export const staleRetryMs = 1000;

/** Whether a write failed only because the cache was behind. Its event is on the way. */
export function isStale(error: unknown): boolean {
  return [ConflictError, AlreadyExistsError, NotFoundError].some((type) => error instanceof type);
}

/** Runs one step, and says whether it succeeded. */
export async function attempt(run: NamespaceRun, step: () => Promise<unknown>): Promise<boolean> {
  try {
    await step();
    return true;
  } catch (error) {
    run.errors.push(error);
    return false;
  }
}

/** Repeats a write that is refused because a new namespace or binding is not yet in effect. */
export function retryWhileNew<T>(
  { clock, isNew }: NamespaceRun,
  write: () => Promise<T>,
): Promise<T> {
  const shouldRetry = (error: unknown) =>
    isNew && (error instanceof ForbiddenError || error instanceof NotFoundError);
  return retry(write, { clock, shouldRetry, backoff: { baseMs: 3, maxMs: 500 }, timeoutMs: 1000 });
}
