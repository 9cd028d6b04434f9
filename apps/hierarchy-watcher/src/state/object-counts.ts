import type { ObjectCounts } from '../plan/config-status.ts';
import type { PropagatedResource } from '../plan/resources.ts';
import { isCopy, isSource } from '../plan/summary.ts';
import type { WatcherState } from './watcher-state.ts';

/**
 * Counts the copies in the trees, and the sources in namespaces with children. It gives `undefined`
 * while any is unknown, so that a restart ends in one set of counts.
 */
export function countObjects(
  { objects, watched, known, trees: { forest } }: WatcherState,
  kinds: readonly PropagatedResource[],
): Map<string, ObjectCounts> | undefined {
  if (!watched.isComplete) return undefined;
  const levels = [...objects.levels()].filter(([namespace]) => !forest.isTerminating(namespace));
  const counts = new Map<string, ObjectCounts>();
  for (const kind of kinds.filter(({ mode }) => mode !== 'Ignore')) {
    let [sources, copies] = [0, 0];
    for (const [namespace, level] of levels) {
      const state = objects.stateOf(kind, namespace);
      if (state === 'forbidden' || state === 'kind-missing') continue;
      const summaries = objects.of(kind, namespace);
      const count = state ? summaries?.filter(isCopy).length : known.countOf(kind, namespace);
      if (count === undefined) return undefined;
      copies += count;
      if (level === 'parent') sources += summaries?.filter(isSource).length ?? 0;
    }
    counts.set(kind.name, { sources, copies });
  }
  return counts;
}
