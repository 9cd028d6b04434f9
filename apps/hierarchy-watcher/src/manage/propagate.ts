import { isDeepStrictEqual } from 'node:util';
import { messageOf, Namespace, NotFoundError, type Unstructured } from 'coppice/kube';
import { confirmed, isCrdGoing } from '../forest/confirm.ts';
import { hierarchyCrdName } from '../names.ts';
import { inParallel } from '../parallel.ts';
import {
  collisionsIn,
  makesCopies,
  planCopies,
  type Situation,
  type Step,
} from '../plan/copies.ts';
import { isSource, originOf } from '../plan/copy.ts';
import { isGrant, isGroundwork, type Propagated } from '../plan/resources.ts';
import { selectionOf } from '../plan/selectors.ts';
import { attempt, isStale, patiently, type Pass } from './pass.ts';

interface Work {
  readonly kind: Propagated;
  /** Missing while the objects here or in an ancestor are unknown. */
  readonly situation?: Situation;
}

const writesAtOnce = 8;

/**
 * Makes a namespace's copies right: policies and Roles first, then the rest. Says whether it is
 * usable, which it is once every kind has been seen to and no policy, Role or binding is lacking.
 */
export async function propagate(pass: Pass, labels: Situation['labels']): Promise<boolean> {
  const { propagated } = pass.view.configuration.resolution;
  const all = propagated
    .filter(({ mode }) => mode !== 'Ignore')
    .map((kind): Work => ({ kind, situation: situationOf(pass, kind, labels) }));
  for (const work of all) notice(pass, work);

  const groundwork = all.filter(({ kind }) => isGroundwork(kind));
  const isSafe = (await Promise.all(groundwork.map((it) => carryOut(pass, it)))).every(Boolean);
  const rest = await Promise.all(
    all
      .filter(({ kind }) => !isGroundwork(kind))
      .map(async (work) => {
        if (!isGrant(work.kind)) return (await carryOut(pass, work)) || isListed(pass);
        // Where people are in already, a policy that fails must not stop grants from changing.
        const isOpen = work.situation?.existing.some((it) => originOf(it) !== undefined);
        return (isSafe || isOpen === true) && carryOut(pass, work);
      }),
  );
  return isSafe && rest.every(Boolean);
}

function isListed({ name, forest, view, isNew }: Pass): boolean {
  const { line } = forest.placeOf(name);
  return !line.slice(isNew ? 1 : 0).some((it) => view.contents.isListing(it));
}

function situationOf(pass: Pass, kind: Propagated, labels: Situation['labels']) {
  const { name, forest, view } = pass;
  const existing = pass.isNew ? [] : view.contents.of(kind, name);
  const ancestors = forest.placeOf(name).line.slice(1).reverse();
  const above = ancestors.map((ancestor) => view.contents.of(kind, ancestor));
  if (!existing || !above.every((objects) => objects !== undefined)) return undefined;
  return { mode: kind.mode, namespace: name, labels, existing, above: above.flat() };
}

function notice({ name, notices }: Pass, { kind, situation }: Work): void {
  if (!situation || !makesCopies(kind.mode)) return;
  for (const object of situation.existing.filter(isSource)) {
    const selection = selectionOf(object);
    if (!(selection instanceof Error)) continue;
    notices.push({ object, reason: 'CannotParseSelector', message: selection.message });
  }
  for (const object of situation.existing) {
    const { deletionTimestamp, finalizers = [] } = object.metadata;
    if (!deletionTimestamp || originOf(object) === undefined) continue;
    const message = `this copy is to go, and is held by the finalizers ${finalizers.join(', ')}`;
    notices.push({ object, reason: 'CannotUpdateObject', message });
  }
  for (const { source, own } of collisionsIn(situation)) {
    const why = `"${name}" has its own ${own.kind} of that name, which is kept; rename or remove one of the two`;
    const [atSource, atCopy] = failureNotices(source, own, why);
    notices.push(atSource, { ...atCopy, collision: kind.name });
  }
}

function failureNotices(source: Unstructured, copy: Unstructured, why: string) {
  const [from = '', to = ''] = [source.metadata.namespace, copy.metadata.namespace];
  return [
    {
      object: source,
      reason: 'CannotPropagateObject',
      message: `Could not write to destination namespace "${to}": ${why}`,
    },
    {
      object: copy,
      reason: 'CannotUpdateObject',
      message: `Could not write from source namespace "${from}": ${why}`,
    },
  ] as const;
}

/** Says whether the kind's copies are now as they should be. */
async function carryOut(pass: Pass, { kind, situation }: Work): Promise<boolean> {
  if (!situation) return false;
  const steps = planCopies(situation, pass.forest.settings);
  let placeCheck: Promise<boolean> | undefined;
  const isPlaceCurrent = () => (placeCheck ??= checkPlace(pass));
  const done = await inParallel(steps, writesAtOnce, (step) =>
    attempt(pass, async () => {
      if (step.action !== 'delete') return write(pass, step);
      const origin = originOf(step.existing) ?? '';
      const isOrphan =
        kind.mode === 'Remove' ||
        (await (pass.forest.placeOf(pass.name).line.includes(origin, 1)
          ? checkSource(pass, step.existing, situation)
          : isPlaceCurrent()));
      if (isOrphan) await discard(pass, step.existing);
      else pass.revisitMs = 1000;
    }),
  );
  return done.every(Boolean);
}

async function write(pass: Pass, step: Exclude<Step, { action: 'delete' }>): Promise<void> {
  const { client } = pass;
  try {
    if (step.action === 'replace') await discard(pass, step.existing);
    await (step.action === 'update'
      ? client.update(step.copy)
      : patiently(pass, () => client.create(step.copy)));
  } catch (error) {
    if (!isStale(error))
      pass.notices.push(...failureNotices(step.source, step.copy, messageOf(error)));
    throw error;
  }
}

/** The preconditions spare an object that has taken the copy's name, or is no longer a copy. */
async function discard({ client }: Pass, copy: Unstructured): Promise<void> {
  try {
    await client.delete(copy, { ifUnchanged: true });
  } catch (error) {
    if (!(error instanceof NotFoundError)) throw error;
  }
}

/** Whether the server agrees with the cache about the source of a copy that is to go. */
async function checkSource(pass: Pass, copy: Unstructured, { above }: Situation): Promise<boolean> {
  const [name, namespace] = [copy.metadata.name, originOf(copy) ?? ''];
  const live = await pass.client.find(copy, { namespace, name }, { metadataOnly: true });
  const cached = above.find(({ metadata: it }) => it.name === name && it.namespace === namespace);
  if (live) return live.metadata.resourceVersion === cached?.metadata.resourceVersion;
  // A source that was swept away with its namespace has not been withdrawn.
  const origin = await pass.client.find(Namespace, { name: namespace }, { metadataOnly: true });
  return origin !== undefined && !origin.metadata.deletionTimestamp;
}

/** Whether the server agrees with the cache about the namespace's ancestors. */
async function checkPlace({ name, client, forest }: Pass): Promise<boolean> {
  const live = await confirmed(client, forest, [name]);
  const isSame = isDeepStrictEqual(live.placeOf(name), forest.placeOf(name));
  return isSame && !(await isCrdGoing(client, hierarchyCrdName));
}
