import { Denial } from 'coppice/controller';
import { isAllowed, type Caller } from '../admission/checks.ts';
import type { ObjectSummary } from '../plan/summary.ts';
import type { WatcherState } from '../state/watcher-state.ts';
import { awaitLists, bindingsNaming } from './bindings.ts';
import { reachOf } from './plan.ts';

const listWaitMs = 3000;

/**
 * The namespaces in which a RoleBinding names the caller. One that is made in a root spans tenants,
 * so it counts only where it lets the caller look inside. A caller who may look inside every
 * namespace gets them all, those outside the trees too. Throws a 503 `Denial` while bindings are
 * still being listed.
 */
export async function findOwnNamespaces(
  caller: Caller,
  { trees, objects, watched }: Pick<WatcherState, 'trees' | 'objects' | 'watched'>,
  charge: (objects: number) => void,
): Promise<Set<string>> {
  if (await canLookInside(caller)) return trees.names();

  // A new leaf's watch may have been put off, and replicas must not differ on it.
  watched.flush();
  const informer = objects.bindingInformer;
  if (!informer) throw stillListing();
  await awaitLists(informer, AbortSignal.timeout(listWaitMs)).catch(() => {
    throw stillListing();
  });

  const reach = (bindings: ObjectSummary[]) =>
    reachOf(bindings, (origin) => {
      const copies = objects.bindingsFrom(origin);
      charge(copies.length + 1);
      return copies;
    });
  const { forest } = trees;
  const byRoot = Map.groupBy(bindingsNaming(informer, caller.userInfo), ({ metadata }) =>
    forest.isRoot(metadata.namespace ?? '') ? metadata.namespace : undefined,
  );
  const own = new Set(reach(byRoot.get(undefined) ?? []).keys());
  for (const [root, bindings] of byRoot) {
    if (root === undefined || !(await canLookInside(caller, root))) continue;
    // The same bindings give the same rights, so one namespace answers for all that have them.
    const others = [...reach(bindings)].filter(([name]) => !own.has(name));
    for (const alike of Map.groupBy(others, ([, key]) => key).values()) {
      const names = alike.map(([name]) => name);
      // A namespace that has just lost its copy must not speak for the rest.
      const samples = [...new Set([names[0], names.at(-1)])];
      const answers = await Promise.all(samples.map((name) => canLookInside(caller, name)));
      if (answers.includes(true)) for (const name of names) own.add(name);
    }
  }
  return own;
}

const stillListing = () =>
  new Denial('the hierarchy watcher is still listing RoleBindings; try again', { code: 503 });

/** Whether the caller may read a Namespace and its pods or, with none named, all of them. */
async function canLookInside(caller: Caller, namespace?: string): Promise<boolean> {
  const verb = namespace === undefined ? 'list' : 'get';
  return (
    (await isAllowed(caller, { verb: 'list', resource: 'pods', namespace, name: '' })) &&
    isAllowed(caller, { verb, resource: 'namespaces', namespace, name: namespace ?? '' })
  );
}
