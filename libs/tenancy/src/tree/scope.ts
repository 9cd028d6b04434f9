import { Wakeup } from '#base';
import { isDnsLabel } from 'coppice/kube';
import type { Scope } from 'coppice/sources';
import type { TreeFollower } from './follower.ts';
import { lineageOf } from './links.ts';
import type { Tree } from './tree.ts';

/** Which namespaces of the trees a scope contains. */
export interface TreeScopeOptions {
  /** Only these namespaces and all below them, orphans included. By default, every namespace of every tree. */
  subtrees?: readonly string[];
  /**
   * `false` leaves out the trees that have no root, which a RoleBinding in the roots does not reach.
   * They are included by default.
   */
  adopted?: boolean;
}

/** Throws a `TypeError` that names the first of `names` that no namespace can have. */
export function assertNamespaces(option: string, names: readonly string[]): void {
  const invalid = names.find((name) => !isDnsLabel(name));
  if (invalid === undefined) return;
  throw new TypeError(`${option} has ${JSON.stringify(invalid)}, which is not a namespace's name`);
}

/** Yields the chosen namespaces and their tenants when they change. A slow reader gets the latest. */
export async function* scopesOf(
  follower: TreeFollower,
  signal: AbortSignal,
  { subtrees, adopted = true }: TreeScopeOptions = {},
): AsyncGenerator<Scope> {
  const tops = subtrees && new Set(subtrees);
  const tenants = new Map<string, string>();
  const changed = new Wakeup();
  let isKnown = false;

  function tenantInScope(tree: Tree, name: string): string | undefined {
    const node = tree.get(name);
    if (!adopted && node?.root === undefined) return undefined;
    const isChosen = !tops || [name, ...lineageOf(tree, name)].some((it) => tops.has(it));
    return isChosen ? node?.tenant : undefined;
  }

  function update(names: Iterable<string>): void {
    const { tree } = follower;
    if (!tree) return;
    if (!isKnown) changed.wake();
    isKnown = true;
    for (const name of names) {
      const tenant = tenantInScope(tree, name);
      if (tenant === tenants.get(name)) continue;
      if (tenant === undefined) tenants.delete(name);
      else tenants.set(name, tenant);
      changed.wake();
    }
  }

  using _listener = follower.onChange(update);
  update(follower.tree?.keys() ?? []);
  while (await changed.wait({ signal })) yield new Map(tenants);
}
