import type { ObjectName } from 'coppice/kube';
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
  run: (key: ObjectName, context: KeyedContext, versions: RunVersions) => Promise<RunOutcome>;
}

/** Calls an author's function. Throws `TypeError` if its `requeueAfterMs` is not a number. */
export async function callReconcile<Subject, Context>(
  reconcile: ReconcileFunction<Subject, Context>,
  subject: Subject,
  context: Context,
): Promise<ReconcileResult | undefined> {
  const { requeueAfterMs } = (await reconcile(subject, context)) ?? {};
  if (requeueAfterMs === undefined) return undefined;
  if (Number.isFinite(requeueAfterMs)) return { requeueAfterMs: Math.max(requeueAfterMs, 0) };
  throw new TypeError(`requeueAfterMs must be a number of milliseconds, not ${requeueAfterMs}`);
}
