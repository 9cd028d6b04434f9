import {
  messageOf,
  NotFoundError,
  type Kind,
  type KubeClient,
  type KubeObject,
  type Resource,
} from 'coppice/kube';
import {
  TerminalError,
  type ControllerOptions,
  type ReconcileContext,
  type Reconciler,
  type ReconcileResult,
} from './reconcile.ts';
import { StatusChanges } from './status.ts';

/** The condition on an object that fails its schema. It is removed once the object passes. */
const validCondition = 'Valid';

export type RunContext<T extends KubeObject> = Omit<
  ReconcileContext<T>,
  'setStatus' | 'setCondition'
>;

export interface Subject<T extends KubeObject> {
  kind: Kind<T>;
  options: ControllerOptions<T>;
  resource: Resource;
  /** Reads the object again, with the run's own writes in it. */
  latest: () => Promise<T | undefined>;
}

/** One object's turn: its schema, its finalizer, the author's function, then its status. */
export async function takeTurn<T extends KubeObject>(
  stored: T,
  { kind, options, resource, latest }: Subject<T>,
  run: RunContext<T>,
): Promise<ReconcileResult | 'invalid' | undefined> {
  const { finalizer, watch = {} } = options;
  const { client } = run;
  const { deletionTimestamp, finalizers = [] } = stored.metadata;
  // With no subresource, writing status raises the generation, which could never be caught up with.
  const observedGeneration = resource.hasStatus ? stored.metadata.generation : undefined;
  const finalizing = finalizer && deletionTimestamp !== undefined;
  if (finalizing && !finalizers.includes(finalizer.name)) return undefined;

  const status = new StatusChanges();
  const partial = Boolean(watch.metadataOnly) || watch.transform !== undefined;
  const context: ReconcileContext<T> = {
    ...run,
    setStatus: (fields) => status.set(fields),
    setCondition: (it) => status.setCondition(it.type, { observedGeneration, ...it }),
  };
  const writeStatus = async () => {
    if (!status.empty) await status.write(client, stored, partial ? undefined : await latest());
  };

  let object: T;
  try {
    object = copyOf(stored);
    if (kind.parse && !partial) {
      object = kind.parse(object);
      if (wasInvalid(stored)) status.setCondition(validCondition, undefined);
    }
  } catch (error) {
    const report = { reason: 'SchemaViolation', message: messageOf(error) };
    run.log.warn(report, 'the object fails its schema');
    run.event({ type: 'Warning', ...report });
    context.setCondition({ type: validCondition, status: false, ...report });
    // The kind may have no conditions, and the Event has said it anyway.
    await writeStatus().catch((err: unknown) => run.log.debug({ err }, 'cannot set a condition'));
    return 'invalid';
  }

  if (finalizer && !finalizing && !finalizers.includes(finalizer.name)) {
    const current = await setFinalizers(client, stored, [...finalizers, finalizer.name]);
    object.metadata = {
      ...object.metadata,
      finalizers: current.metadata.finalizers,
      resourceVersion: current.metadata.resourceVersion,
    };
  }

  let result: ReconcileResult | undefined;
  try {
    result = await call(finalizing ? finalizer.finalize : options.reconcile, object, context);
  } catch (error) {
    // What the author said of the failure is worth having, but the failure itself is what counts.
    await writeStatus().catch((err: unknown) => {
      if (error instanceof TerminalError) throw err; // Or nothing would ever write it.
      if (!run.signal.aborted) run.log.warn({ err }, 'cannot write status');
    });
    throw error;
  }
  await writeStatus();
  if (finalizing && result?.requeueAfterMs === undefined)
    await release(client, stored, finalizer.name);
  return result;
}

function copyOf<T>(object: T): T {
  try {
    return structuredClone(object);
  } catch (cause) {
    throw new RangeError('the object is nested too deeply', { cause });
  }
}

async function call<T extends KubeObject>(
  reconcile: Reconciler<T>,
  object: T,
  context: ReconcileContext<T>,
) {
  const { requeueAfterMs } = (await reconcile(object, context)) ?? {};
  if (requeueAfterMs === undefined) return undefined;
  if (Number.isFinite(requeueAfterMs)) return { requeueAfterMs: Math.max(requeueAfterMs, 0) };
  throw new TypeError(`requeueAfterMs must be a number of milliseconds, not ${requeueAfterMs}`);
}

function wasInvalid({
  status,
}: KubeObject & { status?: { conditions?: unknown } | null }): boolean {
  const conditions = Array.isArray(status?.conditions)
    ? (status.conditions as { type?: string; reason?: string }[])
    : [];
  return conditions.some(
    ({ type, reason }) => type === validCondition && reason === 'SchemaViolation',
  );
}

/** The version is the precondition, so that another controller's finalizer is never lost. */
function setFinalizers<T extends KubeObject>(
  client: KubeClient,
  object: T,
  finalizers: string[],
): Promise<T> {
  const { resourceVersion } = object.metadata;
  return client.patch(object, { metadata: { finalizers, resourceVersion } });
}

async function release(client: KubeClient, object: KubeObject, name: string): Promise<void> {
  try {
    const current = await client.get<KubeObject>(object, object.metadata, { metadataOnly: true });
    const { uid, finalizers = [] } = current.metadata;
    if (uid !== object.metadata.uid || !finalizers.includes(name)) return;
    await setFinalizers(
      client,
      current,
      finalizers.filter((it) => it !== name),
    );
  } catch (error) {
    if (!(error instanceof NotFoundError)) throw error;
  }
}
