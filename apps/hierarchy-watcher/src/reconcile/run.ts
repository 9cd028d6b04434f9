import { sleep } from '#base';
import type { EventDetails } from 'coppice/controller';
import {
  AlreadyExistsError,
  ConflictError,
  ForbiddenError,
  NotFoundError,
  type KubeClient,
  type KubeObject,
} from 'coppice/kube';
import type { Telemetry } from 'coppice/telemetry';
import type { SubnamespaceAnchor } from 'coppice/tenancy';
import type { Forest } from '../plan/forest.ts';
import type { ClusterState } from '../state/cluster-state.ts';

/** A warning that stands for as long as each pass repeats it. */
export interface Warning extends Pick<EventDetails, 'reason' | 'message'> {
  readonly object: KubeObject;
  /** The resource, if this is a collision that the metrics count. */
  readonly collision?: string;
}

/** One pass over one namespace, with what it has found so far. */
export interface NamespaceRun {
  readonly name: string;
  readonly state: ClusterState;
  /** It reads from the server, and writes only while the term lasts. */
  readonly client: KubeClient;
  readonly telemetry: Telemetry;
  forest: Forest;
  /** The anchors that ask for this name, each as this pass last read or wrote it. */
  anchors: readonly SubnamespaceAnchor[];
  /** Whether this pass created the namespace, which is then known to be empty. */
  isNew: boolean;
  readonly warnings: Warning[];
  /** What failed. The other steps go on, and the pass is repeated. */
  readonly errors: unknown[];
  /** Asks for another pass, should no change bring one sooner. */
  requeueAfterMs?: number;
}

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
export async function retryWhileNew<T>(run: NamespaceRun, write: () => Promise<T>): Promise<T> {
  for (let waitMs = 2; ; waitMs *= 2) {
    try {
      return await write();
    } catch (error) {
      const isEarly = error instanceof ForbiddenError || error instanceof NotFoundError;
      if (!run.isNew || !isEarly || waitMs > 512) throw error;
      await sleep(run.telemetry.clock, waitMs);
    }
  }
}
