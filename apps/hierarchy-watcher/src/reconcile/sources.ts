import type { AddOptions, Workqueue } from 'coppice/workqueue';
import type { ClusterState } from '../state/cluster-state.ts';

/** Queues every name, and from then on each name that a change bears on. */
export function queueChanges(state: ClusterState, queue: Workqueue): Disposable {
  const { trees, objects, configuration, watched } = state;
  const stack = new DisposableStack();

  function add(names: Iterable<string>, priority: AddOptions['priority'] = 'normal'): void {
    const { forest } = trees;
    for (const name of names) {
      const [anchor] = forest.records.namespace(name) ? [] : forest.records.anchorsNamed(name);
      queue.add(name, { priority, tenant: forest.tenantOf(anchor?.metadata.namespace ?? name) });
    }
  }

  function addAll(): void {
    add(trees.names(), 'low');
    addUnreadyAnchors();
  }

  function addUnreadyAnchors(): void {
    add(trees.forest.records.unreadyAnchors().map(({ metadata }) => metadata.name));
  }

  stack.use(
    trees.changes.add(({ name, isInherited, parents }) => {
      const { forest } = trees;
      const anchors = isInherited ? forest.records.anchorsIn(name) : [];
      add(isInherited ? forest.subtreeOf(name) : [name]);
      add(anchors.map(({ metadata }) => metadata.name));
      for (const parent of new Set(parents)) {
        // A parent lists all its children in one object: the more it has, the more a write should gather.
        const gatherMs = Math.min(50 + 2 * forest.records.countLabelled(parent), 1000);
        const options = { tenant: forest.tenantOf(parent) };
        queue.addAfter(parent, trees.accessBindingIn(parent) ? gatherMs : 0, options);
      }
    }),
  );
  stack.use(
    objects.changes.add(({ namespace, isInherited, isListing }) => {
      const names = isInherited ? trees.forest.subtreeOf(namespace) : [namespace];
      if (!isListing && names.length > 1) watched.flush();
      add(names, isListing && names.length > 1 ? 'low' : 'normal');
    }),
  );
  stack.use(trees.anchorRechecks.add(addUnreadyAnchors));
  stack.use(trees.resets.add(addAll));
  stack.use(configuration.changes.add((isResolution) => isResolution && addAll()));
  addAll();
  return stack;
}
