import { ForbiddenError, messageOf, NotFoundError, type KubeClient } from 'coppice/kube';
import { hnc, type OwnNamespace } from 'coppice/tenancy';
import { isAllowed } from '../access.ts';
import { chooseTops, readTree, type Branch, type TreeSelection } from '../tenants/tree.ts';
import { findOwnNamespaces } from './review.ts';

/**
 * The trees for `coppice tree`. A user who names none, and may not read every tree, gets their own
 * namespaces. If the cluster cannot name those, `chooseTops` decides as for anyone else.
 */
export async function readChosenTrees(
  client: KubeClient,
  names: string[],
  selection: TreeSelection,
): Promise<Branch[]> {
  const read = (top: string) => readTree(client, top, selection.releaseNamespace);
  const readTops = async () => Promise.all((await chooseTops(client, names, selection)).map(read));
  const everyTree = { verb: 'list', group: hnc.group, resource: 'hierarchyconfigurations' };
  const isChosen = names.length > 0 || selection.namespace !== undefined || selection.allNamespaces;
  if (isChosen || (await isAllowed(client, everyTree))) return readTops();

  return findOwnNamespaces(client).then(
    ({ namespaces }) => readOwnTrees(namespaces, read),
    (error: unknown) =>
      readTops().catch((cause: unknown) => {
        throw new Error(`${messageOf(error)}. Name the namespace to start at`, { cause });
      }),
  );
}

/** Each of `own` once, and no other namespace. */
async function readOwnTrees(
  own: OwnNamespace[],
  read: (top: string) => Promise<Branch>,
): Promise<Branch[]> {
  const names = new Set(own.map(({ name }) => name));
  const shown = new Map<string, Branch>();
  const tops = new Map<string, Branch>();
  const prune = (branch: Branch) => {
    tops.delete(branch.name);
    shown.set(branch.name, branch);
    branch.children = branch.children.filter(({ name }) => names.has(name));
    branch.children.forEach(prune);
  };
  for (const { name, parent } of parentsFirst(own)) {
    if (shown.has(name)) continue;
    const above = parent === undefined ? undefined : shown.get(parent);
    const branch = await read(name).catch((error: unknown): Branch => {
      if (!(error instanceof ForbiddenError || error instanceof NotFoundError)) throw error;
      return { name, readable: false, conditions: [], children: [] };
    });
    prune(branch);
    if (above) above.children.push(branch);
    else tops.set(name, branch);
  }
  return [...tops.values()];
}

/** Namespaces whose parents form a cycle come last. */
function parentsFirst(own: OwnNamespace[]): Set<OwnNamespace> {
  const byParent = Map.groupBy(own, ({ parent }) => parent);
  const ordered = new Set(byParent.get(undefined));
  for (const { name } of ordered) for (const child of byParent.get(name) ?? []) ordered.add(child);
  return ordered.union(new Set(own));
}
