import { isDeepStrictEqual } from 'node:util';
import { ignoring } from '#base';
import { ForbiddenError, messageOf, Namespace, type Unstructured } from 'coppice/kube';
import pMap from 'p-map';
import { hierarchyCrdName } from '../names.ts';
import { selects, type CopyInputs, type CopyStep } from '../plan/copies.ts';
import { isRoleBindings, type PropagatedResource } from '../plan/resources.ts';
import { isSource, summarize, type Copy, type ObjectSummary } from '../plan/summary.ts';
import { confirmed, isCrdDeleted } from '../state/confirm.ts';
import { isHalted } from './copy-inputs.ts';
import { copyWarnings } from './copy-warnings.ts';
import { CopyWriter } from './copy-writes.ts';
import { attempt, isStale, staleRetryMs, type CopyRun } from './run.ts';

/** What came of one resource's steps in one namespace. */
export interface StepResults {
  /** The namespace's objects afterwards, or `undefined` if a step failed. */
  readonly objects: ObjectSummary[] | undefined;
  /** Whether steps are left for the next run, which has been asked for. */
  readonly hasMore: boolean;
}

const writesAtOnce = 8;
/** The most that one run writes of one resource. The rest is left for the next. */
const batchBytes = 1024 * 1024;

/** Takes the steps of a plan. Deletions come first, and never wait for anything. */
export async function takeSteps(
  run: CopyRun,
  kind: PropagatedResource,
  inputs: CopyInputs,
  steps: readonly CopyStep[],
): Promise<StepResults> {
  const writer = new CopyWriter(run, kind);
  const objects = new Map(inputs.existing.map((it) => [it.metadata.name, it]));
  let [hasFailed, hasMore] = [false, false];
  const each = <T extends CopyStep>(all: T[], take: (step: T) => Promise<void>) =>
    pMap(all, async (step) => (await attempt(run, () => take(step))) || (hasFailed = true), {
      concurrency: writesAtOnce,
    });
  const note = ({ metadata: { name } }: ObjectSummary, now: ObjectSummary | undefined) => {
    if (now) objects.set(name, now);
    else objects.delete(name);
  };
  const askAgain = (afterMs: number) => {
    hasMore = true;
    run.requeueAfterMs = Math.min(run.requeueAfterMs ?? afterMs, afterMs);
  };

  const isUnwanted = deletionCheck(run, kind, inputs);
  await each(
    steps.filter((it) => it.action === 'delete'),
    async ({ existing }) => {
      // A restored copy may have come before its source. It waits, and grants nothing meanwhile.
      const waitMs = kind.mode === 'Remove' ? 0 : run.state.restored.waitMs(existing);
      if (waitMs > 0) {
        if (existing.copy.grantsAccess) note(existing, await writer.empty(existing));
        askAgain(waitMs);
      } else if (!(await isUnwanted(existing))) askAgain(staleRetryMs);
      else if (kind.mode !== 'Remove' && run.state.restored.mayBeOperators(existing))
        note(existing, await writer.disown(existing));
      else note(existing, await writer.delete(existing));
    },
  );

  const writes = steps.filter((it) => it.action !== 'delete');
  for (const step of writes) if ('existing' in step) run.state.restored.noteSource(step.existing);
  const { batch, bytes } = firstBatch(writes);
  const writeBatch = () =>
    each(batch, async (step) => {
      try {
        note(step.source, await writer.write(step));
      } catch (error) {
        const metadata = { namespace: run.name, name: step.source.metadata.name };
        const copy = step.action === 'create' ? { ...step.source, metadata } : step.existing;
        if (!isStale(error))
          run.warnings.push(...copyWarnings(step.source, copy, messageOf(error)));
        throw error;
      }
    });
  if (writes.length > 0)
    await run.state.bulkWrites.run(run.forest.tenantOf(run.name), bytes, writeBatch);
  if (batch.length < writes.length) askAgain(1);
  return { objects: hasFailed ? undefined : [...objects.values()], hasMore };
}

/**
 * The writes for this run, and the size of them all. Where there are too many, the batch starts at
 * random, so that writes that keep failing cannot keep the others out.
 */
function firstBatch<T extends { source: { source: { bytes: number } } }>(writes: T[]) {
  const sizeOf = ({ source }: T) => source.source.bytes;
  const bytes = writes.reduce((sum, it) => sum + sizeOf(it), 0);
  const start = bytes > batchBytes ? Math.floor(Math.random() * writes.length) : 0;
  let taken = 0;
  const batch = [...writes.slice(start), ...writes.slice(0, start)].filter(
    (it, index) => (taken += sizeOf(it)) <= batchBytes || index === 0,
  );
  return { batch, bytes };
}

/** A deletion cannot be undone, so the server must agree with the cache about its cause. */
function deletionCheck(run: CopyRun, kind: PropagatedResource, inputs: CopyInputs) {
  const { line } = run.forest.ancestryOf(run.name);
  let ancestryCheck: Promise<boolean> | undefined;
  return async (existing: Copy): Promise<boolean> => {
    if (kind.mode === 'Remove' || existing.metadata.deletionTimestamp) return true;
    if (line.includes(existing.copy.origin, 1) || isHalted(run))
      return isSourceConfirmed(run, kind, existing, inputs);
    return (ancestryCheck ??= isAncestryConfirmed(run));
  };
}

/** A source that goes with its namespace, or leaves the trees with it, keeps its copies, unless it is a RoleBinding. */
async function isSourceConfirmed(
  { client, forest }: CopyRun,
  kind: PropagatedResource,
  { metadata: { name }, copy: { origin: namespace } }: Copy,
  inputs: CopyInputs,
): Promise<boolean> {
  const isOriginGone = async () => {
    const origin = await client.find(Namespace, { name: namespace }, { metadataOnly: true });
    const live = forest.with([[namespace, { namespace: origin }]]);
    return !live.has(namespace) || live.isTerminating(namespace);
  };
  const cached = inputs.above.find(
    ({ metadata: it }) => it.name === name && it.namespace === namespace,
  );
  const reading = client.find(kind.resource, { namespace, name }, { metadataOnly: true });
  // A newer version is judged afresh, so that writes which outrun the watch put no deletion off.
  const isWithdrawn = (live: Unstructured | undefined) => {
    if (!live || live.metadata.resourceVersion === cached?.metadata.resourceVersion) return true;
    const summary = summarize(live, forest.settings);
    return !isSource(summary) || !selects(summary, inputs);
  };
  if (isRoleBindings(kind)) {
    // The watcher's own rights go with the namespace too.
    return (await reading.then(isWithdrawn, ignoring(ForbiddenError))) === true || isOriginGone();
  }
  const live = await reading;
  return live && !live.metadata.deletionTimestamp ? isWithdrawn(live) : !(await isOriginGone());
}

async function isAncestryConfirmed({ name, client, forest }: CopyRun): Promise<boolean> {
  const live = await confirmed(client, forest, [name]);
  const isSame = isDeepStrictEqual(live.ancestryOf(name), forest.ancestryOf(name));
  return isSame && !(await isCrdDeleted(client, hierarchyCrdName));
}
