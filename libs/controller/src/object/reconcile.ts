import {
  messageOf,
  type Kind,
  type KubeObject,
  type Resource,
  type Unstructured,
} from 'coppice/kube';
import { Waiting } from '../dependents/context.ts';
import type { Dependents } from '../dependents/dependents.ts';
import { callReconcile, resultOf, type RunOutcome } from '../keyed/definition.ts';
import { TerminalError, type ReconcileResult } from '../keyed/options.ts';
import {
  findHandWrittenFinalizer,
  howToFinishDeletion,
  removeFinalizer,
  setFinalizers,
} from './finalizers.ts';
import type { ControllerOptions, ReconcileContext } from './options.ts';
import { hasConditions, reasonOf } from './conditions.ts';
import { StatusChanges } from './status.ts';

/** The condition on an object that fails its schema. It is removed once the object passes. */
const validCondition = 'Valid';
const schemaViolation = 'SchemaViolation';

interface ObjectRun<T extends KubeObject> {
  kind: Kind<T>;
  options: ControllerOptions<T>;
  resource: Resource;
  managedFinalizers: ReadonlySet<string>;
  dependents: Dependents;
  /** Reads the object again, with the run's own writes in it. */
  latest: () => Promise<T | undefined>;
}

/** Reconciles one object: its schema, its finalizer, the author's function, then its status. */
export async function reconcileObject<T extends KubeObject>(
  stored: T,
  { kind, options, resource, managedFinalizers, dependents, latest }: ObjectRun<T>,
  base: Omit<ReconcileContext<T>, 'setStatus' | 'setCondition'>,
): Promise<RunOutcome> {
  const { finalizer, watch = {} } = options;
  const { client, log } = base;
  const { deletionTimestamp, finalizers = [] } = stored.metadata;
  const isDeleting = deletionTimestamp !== undefined;
  const finalizing = isDeleting && finalizer;
  /** The finalizer of ours that the deletion waits for. */
  let awaited: string | undefined;
  if (isDeleting) {
    awaited = finalizer
      ? finalizers.find((name) => name === finalizer.name)
      : await findHandWrittenFinalizer(client, stored, managedFinalizers);
    // Reconciling would undo the garbage collector's work, so only such a finalizer is a reason.
    if (!awaited) return 'deleting';
  }

  const status = new StatusChanges();
  const isPartial = Boolean(watch.metadataOnly) || watch.transform !== undefined;
  // With no subresource, writing status raises the generation, which could never be caught up with.
  const observedGeneration = resource.hasStatus ? stored.metadata.generation : undefined;
  const context: ReconcileContext<T> = {
    ...base,
    setStatus: (fields) => status.set(fields),
    setCondition: (it) => status.setCondition(it.type, { observedGeneration, ...it }),
  };
  const writeStatus = async () => {
    if (!status.empty) await status.write(client, stored, isPartial ? undefined : await latest());
  };

  const reportWait = async ({ reason, message, requeueAfterMs }: Waiting) => {
    if (hasConditions(kind))
      context.setCondition({ type: 'Ready', status: false, reason, message });
    else context.event({ reason, message });
    await writeStatus();
    return resultOf({ requeueAfterMs });
  };

  /** Prunes if `work` returns, writes the status however it ends, and removes a finished finalizer. */
  const complete = async (work: Promise<ReconcileResult | undefined>) => {
    let result: ReconcileResult | undefined;
    try {
      result = await work;
      if (!isDeleting) await dependents.pruneIfComplete();
    } catch (error) {
      if (error instanceof Waiting) return reportWait(error);
      await writeStatus().catch((err: unknown) => {
        if (error instanceof TerminalError) throw err; // With no retry, nothing would ever write it.
        if (!base.signal.aborted) log.warn({ err }, 'cannot write status');
      });
      throw error;
    }
    const hadWaited = dependents.isUsed && Waiting.isReason(reasonOf(stored, 'Ready'));
    if (hadWaited && !isDeleting && !status.hasCondition('Ready'))
      context.setCondition({ type: 'Ready', status: true, reason: 'Reconciled' });
    await writeStatus();
    if (finalizing && result?.requeueAfterMs === undefined)
      await removeFinalizer(client, stored, finalizing.name);
    return result;
  };

  let object: T;
  try {
    object = copyOf(stored);
    if (kind.parse && !isPartial) {
      object = kind.parse(object);
      if (reasonOf(stored, validCondition) === schemaViolation)
        status.setCondition(validCondition, undefined);
    }
  } catch (error) {
    if (finalizing && finalizing.finalizeInvalid)
      return complete(
        callReconcile(finalizing.finalizeInvalid, stored as KubeObject as Unstructured, context),
      );
    // An Event's message is cut short, and the advice must not be.
    const message = awaited
      ? `${messageOf(error).slice(0, 400)}. ${howToFinishDeletion(stored, resource, awaited)}`
      : messageOf(error);
    const report = { reason: schemaViolation, message };
    log.warn(report, 'the object fails its schema');
    context.event({ type: 'Warning', ...report });
    context.setCondition({ type: validCondition, status: false, ...report });
    // The kind may have no conditions, and the Event has said it anyway.
    await writeStatus().catch((err: unknown) => log.debug({ err }, 'cannot set a condition'));
    return 'invalid';
  }

  if (finalizer && !finalizers.includes(finalizer.name)) {
    const current = await setFinalizers(client, stored, [...finalizers, finalizer.name]);
    object.metadata = {
      ...object.metadata,
      finalizers: current.metadata.finalizers,
      resourceVersion: current.metadata.resourceVersion,
    };
  }
  return complete(
    callReconcile(finalizing ? finalizing.finalize : options.reconcile, object, context),
  );
}

function copyOf<T>(object: T): T {
  try {
    return structuredClone(object);
  } catch (cause) {
    throw new RangeError('the object is nested too deeply', { cause });
  }
}
