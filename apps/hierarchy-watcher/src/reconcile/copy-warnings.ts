import type { KubeObject } from 'coppice/kube';
import { hnc } from 'coppice/tenancy';
import { collisionsIn, isPropagated, makesCopies, type CopyInputs } from '../plan/copies.ts';
import type { PropagatedResource } from '../plan/resources.ts';
import { sourceLimitMessage } from '../plan/source-limits.ts';
import { isCopy, isSource, type ObjectSummary } from '../plan/summary.ts';
import type { CopyRun, Warning } from './run.ts';

/** Of one resource in one namespace, so that no tenant can have the watcher write Events without end. */
const maxSourceWarnings = 50;

/** Says why a parent's own objects are not copied as their authors would expect. */
export function sourceWarnings(run: CopyRun, kind: PropagatedResource): Warning[] {
  const { objects } = run.state;
  if (!makesCopies(kind.mode) || objects.levelOf(run.name) !== 'parent') return [];
  return (objects.of(kind, run.name) ?? [])
    .flatMap((object) => sourceWarning(run, kind, object) ?? [])
    .slice(0, maxSourceWarnings);
}

function sourceWarning(
  { name, state, forest }: CopyRun,
  { mode }: PropagatedResource,
  object: ObjectSummary,
): Warning | undefined {
  const because = (message: string) => ({ object, reason: 'CannotPropagateObject', message });
  if (object.exclusion) return because(`this object is never copied: ${object.exclusion}`);
  if (!isSource(object) || !isPropagated(object, mode)) return undefined;
  const { selectorError, lacksSelector } = object.source;
  if (selectorError) return { object, reason: 'CannotParseSelector', message: selectorError };
  const limit = state.budgets.exceededBy(object);
  if (limit) return because(sourceLimitMessage(forest.tenantOf(name), limit));
  if (!lacksSelector) return undefined;
  return because(
    `an object with a finalizer gets new copies only if it has a selector, such as ${hnc.annotations.all}=true`,
  );
}

/** Reports the copies that finalizers hold, and the namespace's own objects that are in the way. */
export function existingWarnings(
  { name }: CopyRun,
  kind: PropagatedResource,
  inputs: CopyInputs,
): Warning[] {
  const held = inputs.existing
    .filter((it) => isCopy(it) && it.metadata.deletionTimestamp)
    .map((object) => ({
      object,
      reason: 'CannotUpdateObject',
      message: `this copy is to go, and is held by the finalizers ${object.metadata.finalizers?.join(', ') ?? ''}`,
    }));
  const collisions = collisionsIn(inputs).flatMap(({ source, own }) => {
    const why = `"${name}" has its own ${own.kind} of that name, which is kept; rename or remove one of the two`;
    const [atSource, atCopy] = copyWarnings(source, own, why);
    return [atSource, { ...atCopy, collision: kind.name }];
  });
  return [...held, ...collisions];
}

/** The pair of Events for a copy that cannot be written: on its source, and on the copy. */
export function copyWarnings(source: KubeObject, copy: KubeObject, why: string) {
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
