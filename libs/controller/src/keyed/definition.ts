import type { KubeObject, ObjectName } from 'coppice/kube';
import type { Blocker } from '../why/questions.ts';
import type { SkipReason } from './metrics.ts';
import type {
  KeyedContext,
  KeyedControllerOptions,
  ReconcileFunction,
  ReconcileResult,
} from './options.ts';
import type { RunVersions } from './run-versions.ts';

/** How a run ended, if it did not throw. A reason means that the author's function was not called. */
export type RunOutcome = ReconcileResult | SkipReason | undefined;

/** A keyed controller's options, with the little more that the object controller needs. */
export interface ControllerDefinition extends Omit<KeyedControllerOptions, 'reconcile'> {
  /** Turns the name that a source gives into the key. */
  normalize?: (name: ObjectName) => ObjectName;
  /** Is kept with the queue, so that `coppice why` can find the controllers of a kind. */
  description?: Record<string, string>;
  run: (key: ObjectName, context: KeyedContext, state: RunState) => Promise<RunOutcome>;
  /** What, if anything, keeps this replica from reconciling the object `key` at `version`. */
  blocker?: (key: ObjectName, version: string | undefined) => Promise<Blocker | undefined>;
}

/** What a definition shares with the runner during one run. */
export interface RunState {
  readonly versions: RunVersions;
  /** The object that is being reconciled, once it has been read. It gets an Event if the run fails. */
  object?: KubeObject;
}

/** Calls an author's function. Throws as `resultOf` does. */
export async function callReconcile<Subject, Context>(
  reconcile: ReconcileFunction<Subject, Context>,
  subject: Subject,
  context: Context,
): Promise<ReconcileResult | undefined> {
  return resultOf((await reconcile(subject, context)) ?? {});
}

/** Checks what an author asked for. Throws `TypeError` if `requeueAfterMs` is not a number. */
export function resultOf({ requeueAfterMs }: ReconcileResult): ReconcileResult | undefined {
  if (requeueAfterMs === undefined) return undefined;
  if (Number.isFinite(requeueAfterMs)) return { requeueAfterMs: Math.max(requeueAfterMs, 0) };
  throw new TypeError(`requeueAfterMs must be a number of milliseconds, not ${requeueAfterMs}`);
}
