import { messageOf } from 'coppice/kube';
import { hnc, type SubnamespaceAnchor } from 'coppice/tenancy';
import { confirmed, isCrdDeleted } from '../state/confirm.ts';
import { anchorCrdName } from '../names.ts';
import {
  cascadeRefusal,
  orphanRefusal,
  planRemoval,
  anchorStateOf,
  type AnchorState,
} from '../plan/anchor.ts';
import { finalizersWith } from '../plan/finalizers.ts';
import { planSubnamespace } from '../plan/namespace-metadata.ts';
import { isStale, type NamespaceRun } from './run.ts';

type AnchorStatus = NonNullable<SubnamespaceAnchor['status']>['status'];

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
      const isLive = !deletionTimestamp && forest.has(parent) && !forest.isTerminating(parent);
      return isLive && currentStateOf(run, it).state === 'Missing';
    });
  if (!anchor) return;
  const { namespace: parent = '' } = anchor.metadata;
  pending.set(name, parent);
  try {
    // The finalizer comes first, or a deletion of the anchor could leave the namespace behind.
    const updated = await write(run, anchor, { needsFinalizer: true });
    run.anchors = anchors.with(anchors.indexOf(anchor), updated);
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
  const { namespace: parent = '', deletionTimestamp, finalizers } = anchor.metadata;
  if (!forest.has(parent)) {
    await write(run, anchor, { needsFinalizer: false });
    return;
  }
  if (deletionTimestamp) {
    if (finalizers?.includes(hnc.finalizers.anchor)) await remove(run, anchor);
    return;
  }
  const { state, why } = currentStateOf(run, anchor);
  if (why) warn(run, anchor, why);
  // A namespace that has been usable is not called missing while a restart lists it again.
  const wasOk = anchor.status?.status === 'Ok' && !run.isNew;
  const isOk = (isUsable || wasOk) && !forest.isTerminating(name);
  const status = state === 'Bound' ? (isOk ? 'Ok' : 'Missing') : state;
  await write(run, anchor, { needsFinalizer: state !== 'Forbidden', status });
}

/** Deleting a namespace cannot be undone, so the decision rests on what the server says now. */
async function remove(run: NamespaceRun, anchor: SubnamespaceAnchor): Promise<void> {
  const { name, client, log } = run;
  if (planRemoval(run.forest, anchor) === 'wait') return;
  const forest = await confirmed(client, run.forest, [name]);
  const step = (await isCrdDeleted(client, anchorCrdName))
    ? 'release'
    : planRemoval(forest, anchor);
  const namespace = forest.records.namespace(name);
  if (step === 'delete-namespace' && namespace) {
    await client.delete(namespace, { ifUnchanged: true });
    log.info({ namespace: name }, 'deleted a subnamespace, as its anchor is deleted');
  } else if (step === 'release') {
    const why = anchorStateOf(forest, anchor).state === 'Bound' && cascadeRefusal(forest, name);
    if (why) log.warn({ namespace: name, why }, 'keeping a subnamespace with no anchor');
    await write(run, anchor, { needsFinalizer: false });
  }
}

async function write(
  { client }: NamespaceRun,
  anchor: SubnamespaceAnchor,
  {
    needsFinalizer,
    status = anchor.status?.status,
  }: { needsFinalizer: boolean; status?: AnchorStatus },
): Promise<SubnamespaceAnchor> {
  const { resourceVersion } = anchor.metadata;
  const finalizers = finalizersWith(anchor, hnc.finalizers.anchor, needsFinalizer);
  const isSameStatus = status === anchor.status?.status;
  if (finalizers === anchor.metadata.finalizers && isSameStatus) return anchor;
  const metadata = { resourceVersion, finalizers };
  return client.patch(anchor, isSameStatus ? { metadata } : { metadata, status: { status } });
}

function currentStateOf(
  { name, forest, pending }: NamespaceRun,
  anchor: SubnamespaceAnchor,
): AnchorState {
  for (const it of pending.keys())
    if (forest.records.namespace(it) && it !== name) pending.delete(it);
  const parents = [...pending].filter(([it]) => it !== name).map(([, parent]) => parent);
  const found = anchorStateOf(forest, anchor, parents);
  const why = found.state === 'Missing' && orphanRefusal(forest, anchor);
  return why ? { state: 'Forbidden', why } : found;
}

function warn(run: NamespaceRun, object: SubnamespaceAnchor, message: string): void {
  run.warnings.push({ object, reason: 'CannotCreateNamespace', message });
}
