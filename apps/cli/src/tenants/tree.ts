import { ForbiddenError, isDnsLabel, Namespace, RoleBinding, type KubeClient } from 'coppice/kube';
import { HealthCheck } from 'coppice/sources';
import { HierarchyConfiguration, hnc, labelledAncestorsOf, tenancyBelow } from 'coppice/tenancy';
import { defaultReleaseNamespace } from '../installation.ts';
import { table } from '../output.ts';
import { releaseSettings } from '../release.ts';

/** A namespace and all below it. An orphan is among the children of its nearest remaining ancestor. */
export interface Branch {
  name: string;
  /** A root has none. */
  tenant?: string;
  /** False if the user may not look inside, in which case the rest is unknown. */
  readable: boolean;
  conditions: { type: string; reason: string; message?: string }[];
  /** How many HealthChecks are in each state. Absent if the user may not list them. */
  health?: Record<string, number>;
  children: Branch[];
}

export interface TreeSelection {
  namespace?: string;
  allNamespaces?: boolean;
  releaseNamespace: string;
}

/** The namespaces that were asked for, or else the context's if it is in a tree, or else the roots. */
export async function chooseTops(
  client: KubeClient,
  names: string[],
  selection: TreeSelection,
): Promise<string[]> {
  if (!selection.allNamespaces) {
    const asked = selection.namespace ? [selection.namespace, ...names] : names;
    if (asked.length > 0) return asked;
    const name = client.namespace;
    const own = await unlessForbidden(client.find(Namespace, { name }));
    if (own !== forbidden && own?.metadata.labels?.[name + hnc.labels.depthSuffix]) return [name];
  }
  return (await releaseSettings(client, selection.releaseNamespace, '--release-namespace')).roots;
}

/** Reads the subtree at `name`. It needs no rights outside it. Rejects if `name` cannot be read. */
export async function readTree(
  client: KubeClient,
  name: string,
  releaseNamespace = defaultReleaseNamespace,
): Promise<Branch> {
  const ancestors = labelledAncestorsOf(await client.get(Namespace, { name }));
  const roots = await findRoots(client, [name, ...ancestors], releaseNamespace);
  const seen = new Set<string>();

  async function read(path: [string, ...string[]], isPlaced = false): Promise<Branch[]> {
    const [namespace, parent] = path;
    const { root, tenant } = tenancyBelow(namespace, path.slice(1), (it) => roots.includes(it));
    const identity = { name: namespace, tenant: root === namespace ? undefined : tenant };
    const [hierarchy, checks] = await Promise.all([
      unlessForbidden(client.find(HierarchyConfiguration, { namespace, name: hnc.hierarchyName })),
      unlessForbidden(client.list(HealthCheck, { namespace })),
    ]);
    if (hierarchy === forbidden)
      return [{ ...identity, readable: false, conditions: [], children: [] }];
    // A tenant can list any name as a child, so the child must name the parent too.
    if ((!isPlaced && hierarchy?.spec?.parent !== parent) || seen.has(namespace)) return [];
    seen.add(namespace);
    const { children = [], orphans = [], conditions = [] } = hierarchy?.status ?? {};
    const below = await Promise.all([
      ...children.filter(isDnsLabel).map((child) => read([child, ...path])),
      ...orphans.filter(isDnsLabel).map((orphan) => readOrphan(orphan, path)),
    ]);
    return [
      {
        ...identity,
        readable: true,
        conditions: conditions.map(({ type, reason, message }) => ({ type, reason, message })),
        health: checks === forbidden ? undefined : countByHealth(checks.items),
        children: below.flat(),
      },
    ];
  }

  /** A tenant can list any name as an orphan too, so its tree labels must agree. */
  async function readOrphan(name: string, path: [string, ...string[]]): Promise<Branch[]> {
    const orphan = await unlessForbidden(client.find(Namespace, { name }));
    if (orphan === forbidden) return read([name, ...path]);
    const former = orphan ? labelledAncestorsOf(orphan) : [];
    return former.includes(path[0]) ? read([name, ...former], true) : [];
  }

  const [top] = await read([name, ...ancestors], true);
  return top as Branch;
}

/**
 * The release's roots. A tenant cannot read the settings, but has a copy of a RoleBinding that the
 * chart puts in each root. For a user who can read neither, the top of `line` counts as a root.
 */
async function findRoots(
  client: KubeClient,
  line: [string, ...string[]],
  releaseNamespace: string,
): Promise<string[]> {
  const settings = await releaseSettings(client, releaseNamespace).catch(() => undefined);
  if (settings) return settings.roots;
  const [namespace] = line;
  const name = 'coppice-health-observer';
  const binding = await unlessForbidden(client.find(RoleBinding, { namespace, name }));
  if (binding === forbidden) return line.slice(-1);
  return binding ? [binding.metadata.labels?.[hnc.labels.inheritedFrom] ?? namespace] : [];
}

const forbidden = Symbol('forbidden');

function unlessForbidden<T>(request: Promise<T>): Promise<T | typeof forbidden> {
  return request.catch((error: unknown) => {
    if (error instanceof ForbiddenError) return forbidden;
    throw error;
  });
}

function countByHealth(checks: HealthCheck[]): Record<string, number> {
  const groups = Map.groupBy(checks, ({ status }) => status?.health ?? 'Unknown');
  return Object.fromEntries([...groups].map(([health, members]) => [health, members.length]));
}

/** Each branch from the top down, with its name drawn in its place in the tree. */
export function outline(branch: Branch): { drawn: string; branch: Branch }[] {
  const below = branch.children.flatMap((child, index) => {
    const isLast = index === branch.children.length - 1;
    const [first, rest] = isLast ? ['└── ', '    '] : ['├── ', '│   '];
    return outline(child).map((row, n) => ({ ...row, drawn: (n ? rest : first) + row.drawn }));
  });
  return [{ drawn: branch.name, branch }, ...below];
}

export function treeTable(trees: Branch[]): string {
  const rows = trees.flatMap(outline).map(({ drawn, branch }) => {
    const { tenant = '-', readable, conditions, health = {} } = branch;
    const counts = Object.entries(health).map(([state, count]) => `${count} ${state}`);
    const problems = conditions.map(({ type, reason }) => `${type} (${reason})`);
    return [
      drawn,
      tenant,
      counts.join(', ') || '-',
      readable ? problems.join(', ') || '-' : 'forbidden',
    ];
  });
  return table(['NAMESPACE', 'TENANT', 'HEALTH', 'CONDITIONS'], rows);
}
