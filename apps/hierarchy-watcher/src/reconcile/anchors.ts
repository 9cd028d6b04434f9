import { messageOf } from 'coppice/kube';
import { anchorAnnotations, type SubnamespaceAnchor } from 'coppice/tenancy';
import { confirmed, isCrdDeleted } from '../state/confirm.ts';
import { withAllFinalizers } from '../state/trim.ts';
import { anchorCrdName, waitingAnnotation } from '../names.ts';
import {
  isMarkedWaiting,
  isWaitingForName,
  leftoverRefusal,
  orphanRefusal,
  anchorStateOf,
  type AnchorState,
} from '../plan/anchor.ts';
import { anchorFinalizers, hasAnchorFinalizer } from '../plan/finalizers.ts';
import { planSubnamespace } from '../plan/namespace-metadata.ts';
import { cascadeRefusal, goesWithParent, isAboutToGo, planRemoval } from '../plan/removal.ts';
import { deleteOrphans } from './orphans.ts';
import { reservedNameRefusal } from '../plan/reserved-names.ts';
import { laterTenantRefusal } from '../plan/tenant-names.ts';
import { holdersOf } from '../plan/termination.ts';
import { isStale, staleRetryMs, type NamespaceRun } from './run.ts';

type AnchorStatus = NonNullable<SubnamespaceAnchor['status']>['status'];

/** What the watcher writes on an anchor. One that is left out stays as it is. */
interface AnchorMarks {
  needsFinalizer: boolean;
  status?: AnchorStatus;
  isWaiting?: boolean;
}

/** No event tells an anchor that is being kept that its CRD is deleted. */
const keptRecheckMs = 30_000;
/** Nor does one tell a deleted anchor what holds a namespace further down. */
const heldRecheckMs = 5000;

/** Creates the namespace, if it is missing and an anchor may have it. The oldest wins. */
export async function createSubnamespace(run: NamespaceRun): Promise<void> {
  const { name, forest, anchors, pending } = run;
  pending.delete(name); // The cache has seen what this name's last run wrote.
  if (forest.records.namespace(name)) return;
  const createdAt = ({ metadata }: SubnamespaceAnchor) => metadata.creationTimestamp ?? '';
  const anchor = anchors
    .toSorted((a, b) => createdAt(a).localeCompare(createdAt(b)))
    .find((it) => {
      const { namespace: parent = '', deletionTimestamp } = it.metadata;
      const isLive = !deletionTimestamp && forest.has(parent) && !isAboutToGo(forest, parent);
      return isLive && currentStateOf(run, it).state === 'Missing';
    });
  if (!anchor) return;
  if (run.state.objects.isReadingReservations) {
    run.requeueAfterMs = staleRetryMs;
    return;
  }
  const { namespace: parent = '' } = anchor.metadata;
  pending.set(name, parent);
  try {
    // Admission may have been down, or an earlier leader may have let the anchor go. This then fails.
    if (!hasAnchorFinalizer(anchor) || !run.state.anchorWrites.isFromThisTerm(anchor)) {
      const updated = await write(run, anchor, { needsFinalizer: true });
      run.anchors = anchors.with(anchors.indexOf(anchor), updated);
    }
    run.state.newNamespaces.add(name);
    const namespace = await run.client.create(planSubnamespace(forest, name, parent));
    run.forest = forest.with([[name, { namespace }]]);
    run.isNew = true;
    run.log.info({ namespace: name, parent }, 'created a subnamespace');
  } catch (error) {
    pending.delete(name);
    if (!isStale(error)) warn(run, anchor, messageOf(error));
    throw error;
  }
}

/** Brings an anchor's status and finalizer up to date, or completes its deletion. */
export async function reconcileAnchor(
  run: NamespaceRun,
  anchor: SubnamespaceAnchor,
  isUsable: boolean,
): Promise<void> {
  const { name, forest } = run;
  const { namespace: parent = '', deletionTimestamp } = anchor.metadata;
  if (!forest.has(parent)) {
    await write(run, anchor, { needsFinalizer: false });
    return;
  }
  if (deletionTimestamp) {
    if (hasAnchorFinalizer(anchor)) await remove(run, anchor);
    return;
  }
  if (goesWithParent(forest, anchor)) await deleteWithParent(run, anchor);
  const found = currentStateOf(run, anchor);
  const { state, why } = found;
  if (why) warn(run, anchor, why);
  // A namespace that has been usable is not called missing while a restart lists it again.
  const wasOk = anchor.status?.status === 'Ok' && !run.isNew;
  const isOk = (isUsable || wasOk) && !forest.isTerminating(name);
  const status = state === 'Bound' ? (isOk ? 'Ok' : 'Missing') : state;
  const isWaiting = isWaitingForName(forest, anchor, found);
  await write(run, anchor, { needsFinalizer: true, status, isWaiting });
}

/** Deleting a namespace cannot be undone, so the decision rests on what the server says now. */
async function remove(run: NamespaceRun, anchor: SubnamespaceAnchor): Promise<void> {
  const { name, client, log } = run;
  if (planRemoval(run.forest, anchor) === 'wait') {
    if (run.forest.isTerminating(anchor.metadata.namespace ?? '')) return;
    if (run.forest.records.countLabelled(name) > 1) run.requeueAfterMs ??= heldRecheckMs;
    return writeHeldBy(run, anchor, holdersOf(run.forest, name));
  }
  // The anchors inside it come by the same watch as this deletion. Their namespaces may be later.
  const uncached = run.forest.records
    .anchorsIn(name)
    .map(({ metadata }) => metadata.name)
    .filter((it) => !run.forest.records.namespace(it));
  const forest = await confirmed(client, run.forest, [name, ...uncached.slice(0, 16)]);
  const step = (await isCrdDeleted(client, anchorCrdName))
    ? 'release'
    : planRemoval(forest, anchor);
  const namespace = forest.records.namespace(name);
  const why = anchorStateOf(forest, anchor).state === 'Bound' && cascadeRefusal(forest, name);
  if (step === 'delete-namespace' && namespace) {
    await deleteOrphans(run, forest);
    await client.delete(namespace, { ifUnchanged: true });
    log.info({ namespace: name }, 'deleted a subnamespace, as its anchor is deleted');
  } else if (step === 'keep') {
    const message = `"${name}" and its anchor are kept for now: ${why || ''}`;
    run.warnings.push({ object: anchor, reason: 'CannotDeleteNamespace', message });
    run.requeueAfterMs ??= keptRecheckMs;
    await writeHeldBy(run, anchor, message);
  } else if (step === 'release') {
    if (why) log.warn({ namespace: name, why }, 'keeping a subnamespace with no anchor');
    await write(run, anchor, { needsFinalizer: false });
  }
}

async function writeHeldBy(
  { client }: NamespaceRun,
  anchor: SubnamespaceAnchor,
  text: string | undefined,
): Promise<void> {
  const { uid, annotations } = anchor.metadata;
  if (text === annotations?.[anchorAnnotations.heldBy]) return;
  await client.patch(anchor, {
    metadata: { uid, annotations: { [anchorAnnotations.heldBy]: text ?? null } },
  });
}

async function deleteWithParent(run: NamespaceRun, anchor: SubnamespaceAnchor): Promise<void> {
  const { name, client, log } = run;
  const forest = await confirmed(client, run.forest, [name]);
  const namespace = forest.records.namespace(name);
  if (!namespace || !goesWithParent(forest, anchor)) return;
  if (await isCrdDeleted(client, anchorCrdName)) return;
  await client.delete(namespace, { ifUnchanged: true });
  log.info({ namespace: name }, 'deleted a subnamespace along with its parent');
}

async function write(
  { client, state }: NamespaceRun,
  anchor: SubnamespaceAnchor,
  {
    needsFinalizer,
    status = anchor.status?.status,
    isWaiting = isMarkedWaiting(anchor),
  }: AnchorMarks,
): Promise<SubnamespaceAnchor> {
  const hasFinalizers = anchorFinalizers(anchor, needsFinalizer) === anchor.metadata.finalizers;
  const isSameStatus = status === anchor.status?.status;
  const isSameWait = isWaiting === isMarkedWaiting(anchor);
  if (hasFinalizers && isSameStatus && isSameWait) return anchor;
  const finalizers = anchorFinalizers(await withAllFinalizers(client, anchor), needsFinalizer);
  const annotations = isSameWait ? undefined : { [waitingAnnotation]: isWaiting ? 'true' : null };
  const metadata = { resourceVersion: anchor.metadata.resourceVersion, finalizers, annotations };
  const written = await client.patch(
    anchor,
    isSameStatus ? { metadata } : { metadata, status: { status } },
  );
  state.anchorWrites.note(written);
  return written;
}

function currentStateOf(
  { name, forest, pending, state }: NamespaceRun,
  anchor: SubnamespaceAnchor,
): AnchorState {
  const leftover = leftoverRefusal(forest, anchor);
  if (leftover) return { state: 'Conflict', why: leftover };
  for (const it of pending.keys())
    if (forest.records.namespace(it) && it !== name) pending.delete(it);
  const tenant = forest.tenantOf(anchor.metadata.namespace ?? '');
  const others = [...pending].filter(
    ([it, parent]) => it !== name && forest.tenantOf(parent) === tenant,
  );
  const found = anchorStateOf(forest, anchor, others.length);
  if (found.state !== 'Missing') return found;
  const why =
    reservedNameRefusal(forest, anchor, state.objects.bindingsWithSubjectIn(name)) ??
    orphanRefusal(forest, anchor) ??
    laterTenantRefusal(forest, anchor);
  return why ? { state: 'Forbidden', why } : found;
}

function warn(run: NamespaceRun, object: SubnamespaceAnchor, message: string): void {
  run.warnings.push({ object, reason: 'CannotCreateNamespace', message });
}
