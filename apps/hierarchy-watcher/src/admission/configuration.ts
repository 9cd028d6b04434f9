import { Denial, type AdmissionRequest } from 'coppice/controller';
import { hnc, type HNCConfiguration } from 'coppice/tenancy';
import { makesCopies } from '../plan/copies.ts';
import { resolveResources } from '../plan/resources.ts';
import type { WatcherState } from '../state/watcher-state.ts';
import { CollisionSearch } from './collisions.ts';

/** Throws `Denial` for a new invalid entry, or a mode whose copies would collide. */
export async function admitConfiguration(
  request: AdmissionRequest<HNCConfiguration>,
  state: WatcherState,
): Promise<void> {
  const { object, oldObject, client } = request;
  const { forest } = state.trees;
  if (!object) return;
  if (object.metadata.name !== hnc.configName) {
    throw new Denial(`the HNCConfiguration must be named "${hnc.configName}"`, { code: 422 });
  }
  const resolve = (it: typeof object | undefined) =>
    resolveResources(it?.spec, client.discovery, forest.settings);
  const [before, after] = await Promise.all([resolve(oldObject), resolve(object)]);
  // An entry whose CRD has gone must not block other changes.
  const errors = after.problems
    .map(({ message }) => message)
    .filter((message) => !before.problems.some((it) => it.message === message));
  if (errors.length > 0) throw new Denial(errors.join('; '), { code: 422 });

  const search = new CollisionSearch(request, state);
  const members = [...state.trees.names()].filter((name) => forest.has(name));
  for (const kind of after.propagated) {
    const old = before.propagated.find(({ name }) => name === kind.name)?.mode;
    if (!makesCopies(kind.mode) || old === kind.mode || old === 'Propagate') continue;
    const collisions = await search.find(forest, kind, members, (name) => {
      const ancestors = forest.ancestryOf(name).line.slice(1).reverse();
      return search.sourcesIn(kind, ancestors);
    });
    await search.refuseBelowRoots(`propagating ${kind.name}`, collisions, request.warn);
  }
}
