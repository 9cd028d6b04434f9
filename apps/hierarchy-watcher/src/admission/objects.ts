import { isDeepStrictEqual } from 'node:util';
import { Denial, type AdmissionRequest } from 'coppice/controller';
import type { Unstructured } from 'coppice/kube';
import { makesCopies } from '../plan/copies.ts';
import { isSource } from '../plan/copy.ts';
import { nameOf } from '../plan/resources.ts';
import { selectionOf, selectorKeys } from 'coppice/tenancy';
import type { WatcherState } from '../state/watcher-state.ts';
import { CollisionSearch } from './collisions.ts';

/** Checks a source object when it appears or its selectors change. Any other edit is allowed. */
export async function admitObject(request: AdmissionRequest, state: WatcherState): Promise<void> {
  const { object, oldObject, namespace = '' } = request;
  const { forest } = state.trees;
  const name = nameOf(request.resource);
  const kind = state.configuration.resolution.propagated.find((it) => it.name === name);
  if (!object || !kind || !makesCopies(kind.mode) || !forest.has(namespace)) return;
  if (!isSource(object)) return;
  const before = oldObject && isSource(oldObject) ? selectorAnnotationsOf(oldObject) : undefined;
  if (isDeepStrictEqual(selectorAnnotationsOf(object), before)) return;

  const unknown = Object.keys(selectorAnnotationsOf(object)).find(
    (key) => !selectorKeys.includes(key),
  );
  if (unknown) {
    const message = `there is no selector ${JSON.stringify(unknown)}; use ${selectorKeys.join(', ')}`;
    throw new Denial(message, { code: 400 });
  }
  const selection = selectionOf(object);
  if (selection instanceof Error) throw new Denial(selection.message, { code: 400 });

  const search = new CollisionSearch(request, state);
  const descendants = forest.subtreeOf(namespace).slice(1);
  const collisions = await search.find(forest, kind, descendants, () => [object]);
  await search.refuse(`the copies of this ${object.kind}`, collisions);
}

function selectorAnnotationsOf({
  metadata: { annotations = {} },
}: Unstructured): Record<string, string> {
  return Object.fromEntries(
    Object.entries(annotations).filter(([key]) => key.startsWith('propagate.hnc.x-k8s.io/')),
  );
}
