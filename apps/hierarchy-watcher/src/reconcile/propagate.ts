import { isDeepStrictEqual } from 'node:util';
import { messageOf, Namespace, NotFoundError, type Unstructured } from 'coppice/kube';
import pMap from 'p-map';
import { confirmed, isCrdDeleted } from '../state/confirm.ts';
import { hierarchyCrdName } from '../names.ts';
import {
  collisionsIn,
  makesCopies,
  planCopies,
  type CopyInputs,
  type CopyStep,
} from '../plan/copies.ts';
import { isSource, originOf } from '../plan/copy.ts';
import { isRoleBindings, isPrerequisite, type PropagatedResource } from '../plan/resources.ts';
import { selectionOf } from 'coppice/tenancy';
import { attempt, isStale, retryWhileNew, type NamespaceRun } from './run.ts';

interface KindInputs {
  readonly kind: PropagatedResource;
  /** Missing while the objects here or in an ancestor are unknown. */
  readonly inputs?: CopyInputs;
}

const writesAtOnce = 8;

/**
 * Brings a namespace's copies up to date: policies and Roles first, then the rest. Says whether it is
 * usable, which it is once every kind has been reconciled and no policy, Role or binding is missing.
 */
export async function propagate(run: NamespaceRun, labels: CopyInputs['labels']): Promise<boolean> {
  const { propagated } = run.state.configuration.resolution;
  const all = propagated
    .filter(({ mode }) => mode !== 'Ignore')
    .map((kind): KindInputs => ({ kind, inputs: copyInputsOf(run, kind, labels) }));
  for (const item of all) collectWarnings(run, item);

  const prerequisites = all.filter(({ kind }) => isPrerequisite(kind));
  const isSafe = (await Promise.all(prerequisites.map((it) => reconcileCopies(run, it)))).every(
    Boolean,
  );
  const rest = await Promise.all(
    all
      .filter(({ kind }) => !isPrerequisite(kind))
      .map(async (item) => {
        if (!isRoleBindings(item.kind)) return (await reconcileCopies(run, item)) || isListed(run);
        // Once a namespace has inherited bindings, a failing policy must not stop them changing.
        const hasBindings = item.inputs?.existing.some((it) => originOf(it) !== undefined);
        return (isSafe || hasBindings === true) && reconcileCopies(run, item);
      }),
  );
  return isSafe && rest.every(Boolean);
}

function isListed({ name, forest, state, isNew }: NamespaceRun): boolean {
  const { line } = forest.ancestryOf(name);
  return !line.slice(isNew ? 1 : 0).some((it) => state.objects.isListing(it));
}

function copyInputsOf(run: NamespaceRun, kind: PropagatedResource, labels: CopyInputs['labels']) {
  const { name, forest, state } = run;
  const existing = run.isNew ? [] : state.objects.of(kind, name);
  const ancestors = forest.ancestryOf(name).line.slice(1).reverse();
  const above = ancestors.map((ancestor) => state.objects.of(kind, ancestor));
  if (!existing || !above.every((objects) => objects !== undefined)) return undefined;
  return { mode: kind.mode, namespace: name, labels, existing, above: above.flat() };
}

function collectWarnings({ name, warnings }: NamespaceRun, { kind, inputs }: KindInputs): void {
  if (!inputs || !makesCopies(kind.mode)) return;
  for (const object of inputs.existing.filter(isSource)) {
    const selection = selectionOf(object);
    if (!(selection instanceof Error)) continue;
    warnings.push({ object, reason: 'CannotParseSelector', message: selection.message });
  }
  for (const object of inputs.existing) {
    const { deletionTimestamp, finalizers = [] } = object.metadata;
    if (!deletionTimestamp || originOf(object) === undefined) continue;
    const message = `this copy is to go, and is held by the finalizers ${finalizers.join(', ')}`;
    warnings.push({ object, reason: 'CannotUpdateObject', message });
  }
  for (const { source, own } of collisionsIn(inputs)) {
    const why = `"${name}" has its own ${own.kind} of that name, which is kept; rename or remove one of the two`;
    const [atSource, atCopy] = copyWarnings(source, own, why);
    warnings.push(atSource, { ...atCopy, collision: kind.name });
  }
}

function copyWarnings(source: Unstructured, copy: Unstructured, why: string) {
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
async function reconcileCopies(run: NamespaceRun, { kind, inputs }: KindInputs): Promise<boolean> {
  if (!inputs) return false;
  const steps = planCopies(inputs, run.forest.settings);
  let ancestryCheck: Promise<boolean> | undefined;
  const isAncestryCurrent = () => (ancestryCheck ??= isAncestryConfirmed(run));
  const done = await pMap(
    steps,
    (step) =>
      attempt(run, async () => {
        if (step.action !== 'delete') return write(run, step);
        const origin = originOf(step.existing) ?? '';
        const isUnwanted =
          kind.mode === 'Remove' ||
          (await (run.forest.ancestryOf(run.name).line.includes(origin, 1)
            ? isSourceConfirmed(run, step.existing, inputs)
            : isAncestryCurrent()));
        if (isUnwanted) await deleteCopy(run, step.existing);
        else run.requeueAfterMs = 1000;
      }),
    { concurrency: writesAtOnce },
  );
  return done.every(Boolean);
}

async function write(
  run: NamespaceRun,
  step: Exclude<CopyStep, { action: 'delete' }>,
): Promise<void> {
  const { client } = run;
  try {
    if (step.action === 'replace') await deleteCopy(run, step.existing);
    await (step.action === 'update'
      ? client.update(step.copy)
      : retryWhileNew(run, () => client.create(step.copy)));
  } catch (error) {
    if (!isStale(error))
      run.warnings.push(...copyWarnings(step.source, step.copy, messageOf(error)));
    throw error;
  }
}

/** The preconditions protect an object that has taken the copy's name, or is no longer a copy. */
async function deleteCopy({ client }: NamespaceRun, copy: Unstructured): Promise<void> {
  try {
    await client.delete(copy, { ifUnchanged: true });
  } catch (error) {
    if (!(error instanceof NotFoundError)) throw error;
  }
}

/** Whether the server agrees with the cache about the source of a copy that is to go. */
async function isSourceConfirmed(
  run: NamespaceRun,
  copy: Unstructured,
  { above }: CopyInputs,
): Promise<boolean> {
  const [name, namespace] = [copy.metadata.name, originOf(copy) ?? ''];
  const live = await run.client.find(copy, { namespace, name }, { metadataOnly: true });
  const cached = above.find(({ metadata: it }) => it.name === name && it.namespace === namespace);
  if (live) return live.metadata.resourceVersion === cached?.metadata.resourceVersion;
  // A source object that was deleted along with its namespace keeps its copies.
  const origin = await run.client.find(Namespace, { name: namespace }, { metadataOnly: true });
  return origin !== undefined && !origin.metadata.deletionTimestamp;
}

/** Whether the server agrees with the cache about the namespace's ancestors. */
async function isAncestryConfirmed({ name, client, forest }: NamespaceRun): Promise<boolean> {
  const live = await confirmed(client, forest, [name]);
  const isSame = isDeepStrictEqual(live.ancestryOf(name), forest.ancestryOf(name));
  return isSame && !(await isCrdDeleted(client, hierarchyCrdName));
}
