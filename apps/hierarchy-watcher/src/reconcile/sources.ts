import { isDnsLabel } from 'coppice/kube';
import type { Source } from 'coppice/sources';
import type { WatcherState } from '../state/watcher-state.ts';

/** Queues each namespace, or name that an anchor asks for, that a change affects. */
export function affectedNamespaces(state: WatcherState): Source {
  const { trees, objects, configuration, watched } = state;
  return ({ enqueue }) => {
    function add(names: Iterable<string>, priority?: 'low'): void {
      for (const name of names) enqueue({ name }, { priority });
    }

    function addUnreadyAnchors(): void {
      add(trees.forest.records.unreadyAnchors().map(({ metadata }) => metadata.name));
    }

    function addAll(): void {
      add(trees.names(), 'low');
      addUnreadyAnchors();
    }

    const stack = new DisposableStack();
    stack.use(
      trees.changes.add(({ name, isInherited, parents }) => {
        const { forest } = trees;
        const anchors = isInherited ? forest.records.anchorsIn(name) : [];
        add(isInherited ? forest.subtreeOf(name) : [name]);
        add(anchors.map(({ metadata }) => metadata.name));
        for (const parent of new Set(parents.filter(isDnsLabel))) {
          // A parent lists all its children in one object, so a large one batches more changes.
          const batchMs = Math.min(50 + 2 * forest.records.countLabelled(parent), 1000);
          enqueue({ name: parent }, { afterMs: trees.accessBindingIn(parent) ? batchMs : 0 });
        }
      }),
    );
    stack.use(
      objects.changes.add(({ namespace, isInherited, isListing }) => {
        const names = isInherited ? trees.forest.subtreeOf(namespace) : [namespace];
        if (!isListing && names.length > 1) watched.flush();
        add(names, isListing && names.length > 1 ? 'low' : undefined);
      }),
    );
    stack.use(trees.anchorRechecks.add(addUnreadyAnchors));
    stack.use(trees.resets.add(addAll));
    stack.use(configuration.resolutionChanges.add(addAll));
    // The controller queues every name as it starts, at low priority. These should not wait.
    addUnreadyAnchors();
    return stack;
  };
}
