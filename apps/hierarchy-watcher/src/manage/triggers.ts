import type { AddOptions, Workqueue } from 'coppice/workqueue';
import type { View } from '../watch/view.ts';

/** Queues every name, and from then on each name that a change bears on. */
export function queueChanges(view: View, queue: Workqueue): Disposable {
  const { structure, contents, configuration, coverage } = view;
  const stack = new DisposableStack();

  function add(names: Iterable<string>, priority: AddOptions['priority'] = 'normal'): void {
    const { forest } = structure;
    for (const name of names) {
      const [anchor] = forest.records.namespace(name) ? [] : forest.records.anchorsNamed(name);
      queue.add(name, { priority, tenant: forest.tenantOf(anchor?.metadata.namespace ?? name) });
    }
  }

  function addAll(): void {
    add(structure.names(), 'low');
    addUnsettled();
  }

  function addUnsettled(): void {
    add(structure.forest.records.unsettledAnchors().map(({ metadata }) => metadata.name));
  }

  stack.use(
    structure.changes.add(({ name, isInherited, parents }) => {
      const { forest } = structure;
      const anchors = isInherited ? forest.records.anchorsIn(name) : [];
      add(isInherited ? forest.subtreeOf(name) : [name]);
      add(anchors.map(({ metadata }) => metadata.name));
      for (const parent of new Set(parents)) {
        // A parent lists all its children in one object: the more it has, the more a write should gather.
        const gatherMs = Math.min(50 + 2 * forest.records.countLabelled(parent), 1000);
        const options = { tenant: forest.tenantOf(parent) };
        queue.addAfter(parent, structure.accessTo(parent) ? gatherMs : 0, options);
      }
    }),
  );
  stack.use(
    contents.changes.add(({ namespace, isInherited, isListing }) => {
      const names = isInherited ? structure.forest.subtreeOf(namespace) : [namespace];
      if (!isListing && names.length > 1) coverage.flush();
      add(names, isListing && names.length > 1 ? 'low' : 'normal');
    }),
  );
  stack.use(structure.reprieves.add(addUnsettled));
  stack.use(structure.upheavals.add(addAll));
  stack.use(configuration.changes.add((isResolution) => isResolution && addAll()));
  addAll();
  return stack;
}
