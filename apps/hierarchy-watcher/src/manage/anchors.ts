import { messageOf } from 'coppice/kube';
import { hnc, type SubnamespaceAnchor } from 'coppice/tenancy';
import { confirmed, isCrdGoing } from '../forest/confirm.ts';
import { anchorCrdName } from '../names.ts';
import {
  cascadeObstacle,
  orphanObstacle,
  planRemoval,
  standingOf,
  type Standing,
} from '../plan/anchor.ts';
import { finalizersWith } from '../plan/finalizers.ts';
import { planSubnamespace } from '../plan/marks.ts';
import { isStale, type Pass } from './pass.ts';

type Status = NonNullable<SubnamespaceAnchor['status']>['status'];

/** The parent of each subnamespace that is being created, which the limits count too. */
export type Births = Map<string, string>;

/** Creates the namespace, if it is missing and an anchor may have it. The oldest wins. */
export async function createSubnamespace(pass: Pass, births: Births): Promise<void> {
  const { name, forest, anchors } = pass;
  if (forest.records.namespace(name)) return;
  const born = ({ metadata }: SubnamespaceAnchor) => metadata.creationTimestamp ?? '';
  const anchor = anchors
    .toSorted((a, b) => born(a).localeCompare(born(b)))
    .find((it) => {
      const { namespace: parent = '', deletionTimestamp } = it.metadata;
      const isLive = !deletionTimestamp && forest.has(parent) && !forest.isTerminating(parent);
      return isLive && standing(pass, it, births).state === 'Missing';
    });
  if (!anchor) return;
  const { namespace: parent = '' } = anchor.metadata;
  births.set(name, parent);
  try {
    // The finalizer comes first, or a deletion of the anchor could leave the namespace behind.
    const held = await write(pass, anchor, { isHeld: true });
    pass.anchors = anchors.with(anchors.indexOf(anchor), held);
    const namespace = await pass.client.create(planSubnamespace(forest, name, parent));
    pass.forest = forest.with([[name, { namespace }]]);
    pass.isNew = true;
    pass.telemetry.log.info({ namespace: name, parent }, 'created a subnamespace');
  } catch (error) {
    if (!isStale(error)) warn(pass, anchor, messageOf(error));
    throw error;
  }
}

/** Brings an anchor's status and finalizer up to date, or sees its deletion through. */
export async function settleAnchor(
  pass: Pass,
  anchor: SubnamespaceAnchor,
  { isUsable, births }: { isUsable: boolean; births: Births },
): Promise<void> {
  const { name, forest } = pass;
  const { namespace: parent = '', deletionTimestamp, finalizers } = anchor.metadata;
  if (!forest.has(parent)) {
    await write(pass, anchor, { isHeld: false });
    return;
  }
  if (deletionTimestamp) {
    if (finalizers?.includes(hnc.finalizers.anchor)) await remove(pass, anchor);
    return;
  }
  const { state, why } = standing(pass, anchor, births);
  if (why) warn(pass, anchor, why);
  // A namespace that has been usable is not called missing while a restart lists it again.
  const wasOk = anchor.status?.status === 'Ok' && !pass.isNew;
  const isOk = (isUsable || wasOk) && !forest.isTerminating(name);
  const status = state === 'Bound' ? (isOk ? 'Ok' : 'Missing') : state;
  await write(pass, anchor, { isHeld: state !== 'Forbidden', status });
}

/** Deleting a namespace cannot be undone, so the decision rests on what the server says now. */
async function remove(pass: Pass, anchor: SubnamespaceAnchor): Promise<void> {
  const { name, client, telemetry } = pass;
  if (planRemoval(pass.forest, anchor) === 'wait') return;
  const forest = await confirmed(client, pass.forest, [name]);
  const step = (await isCrdGoing(client, anchorCrdName)) ? 'release' : planRemoval(forest, anchor);
  const namespace = forest.records.namespace(name);
  if (step === 'delete-namespace' && namespace) {
    await client.delete(namespace, { ifUnchanged: true });
    telemetry.log.info({ namespace: name }, 'deleted a subnamespace, as its anchor is deleted');
  } else if (step === 'release') {
    const why = standingOf(forest, anchor).state === 'Bound' && cascadeObstacle(forest, name);
    if (why) telemetry.log.warn({ namespace: name, why }, 'keeping a subnamespace with no anchor');
    await write(pass, anchor, { isHeld: false });
  }
}

async function write(
  { client }: Pass,
  anchor: SubnamespaceAnchor,
  { isHeld, status = anchor.status?.status }: { isHeld: boolean; status?: Status },
): Promise<SubnamespaceAnchor> {
  const { resourceVersion } = anchor.metadata;
  const finalizers = finalizersWith(anchor, hnc.finalizers.anchor, isHeld);
  const isSameStatus = status === anchor.status?.status;
  if (finalizers === anchor.metadata.finalizers && isSameStatus) return anchor;
  const metadata = { resourceVersion, finalizers };
  return client.patch(anchor, isSameStatus ? { metadata } : { metadata, status: { status } });
}

function standing({ name, forest }: Pass, anchor: SubnamespaceAnchor, births: Births): Standing {
  const unborn = [...births].filter(([it]) => it !== name && !forest.records.namespace(it));
  const parents = unborn.map(([, parent]) => parent);
  const found = standingOf(forest, anchor, parents);
  const why = found.state === 'Missing' && orphanObstacle(forest, anchor);
  return why ? { state: 'Forbidden', why } : found;
}

function warn(pass: Pass, object: SubnamespaceAnchor, message: string): void {
  pass.notices.push({ object, reason: 'CannotCreateNamespace', message });
}
