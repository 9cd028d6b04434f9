import { ignoring } from '#base';
import {
  ForbiddenError,
  isDnsLabel,
  Namespace,
  NotFoundError,
  RoleBinding,
  UnknownKindError,
  type KubeClient,
} from 'coppice/kube';
import { HealthCheck } from 'coppice/sources';
import {
  anchorAnnotations,
  HierarchicalResourceQuota,
  HierarchyConfiguration,
  hnc,
  labelledAncestorsOf,
  SubnamespaceAnchor,
  tenancyBelow,
} from 'coppice/tenancy';
import { isAllowed } from '../access.ts';
import { defaultReleaseNamespace } from '../installation.ts';
import { asText, table } from '../output.ts';
import { releaseSettings } from '../release.ts';
import { forbidden, unlessForbidden } from './forbidden.ts';
import { whatHolds } from './what-holds.ts';

/** A namespace and all below it. An orphan is among the children of its nearest remaining ancestor. */
export interface Branch {
  name: string;
  /** A root has none. It is `null` if the user may not find out. */
  tenant?: string | null;
  /** False if the user may not look inside, in which case the rest is unknown. */
  readable: boolean;
  conditions: { type: string; reason: string; message?: string }[];
  /** How many HealthChecks are in each state. Absent if the user may not list them. */
  health?: Record<string, number>;
  /** The use and limits of each budget that it holds, by name. Absent if the user may not list them. */
  budgets?: Record<string, string>;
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

/**
 * Reads the subtree at `name`. It needs no rights outside it. Rejects if `name` cannot be read,
 * or is missing and no root.
 */
export async function readTree(
  client: KubeClient,
  name: string,
  releaseNamespace = defaultReleaseNamespace,
): Promise<Branch> {
  const top = await client.get(Namespace, { name }).catch(async (error: unknown) => {
    const settings = await releaseSettings(client, releaseNamespace).catch(() => undefined);
    if (!(error instanceof NotFoundError && settings?.roots.includes(name))) throw error;
  });
  const ancestors = top ? labelledAncestorsOf(top) : [];
  const roots = await findRoots(client, name, releaseNamespace);
  const terminatingFull = await listTerminating(client, name);
  const seen = new Set<string>();

  async function read(path: [string, ...string[]], isPlaced = false): Promise<Branch[]> {
    const [namespace, parent] = path;
    const identity = { name: namespace, tenant: shownTenant(path, roots) };
    const [hierarchy, checks, anchors, budgets] = await Promise.all([
      unlessForbidden(client.find(HierarchyConfiguration, { namespace, name: hnc.hierarchyName })),
      unlessForbidden(client.list(HealthCheck, { namespace })),
      client
        .list(SubnamespaceAnchor, { namespace })
        .catch(ignoring(ForbiddenError, UnknownKindError)),
      client
        .list(HierarchicalResourceQuota, { namespace })
        .catch(ignoring(ForbiddenError, UnknownKindError)),
    ]);
    if (hierarchy === forbidden)
      return [{ ...identity, readable: false, conditions: [], children: [] }];
    // A tenant can list any name as a child, so the child must name the parent too.
    if ((!isPlaced && hierarchy?.spec?.parent !== parent) || seen.has(namespace)) return [];
    seen.add(namespace);
    const { children = [], orphans = [], conditions = [] } = hierarchy?.status ?? {};
    const deleted = (anchors?.items ?? []).filter(isDeletingNamespace);
    const going = terminatingFull.filter((it) => labelledAncestorsOf(it)[0] === namespace);
    const isLiving = (child: string) =>
      ![...deleted, ...going].some(({ metadata }) => metadata.name === child);
    const below = await Promise.all([
      ...children
        .filter(isDnsLabel)
        .filter(isLiving)
        .map((child) => read([child, ...path])),
      ...deleted.map((anchor) => readDeleted(anchor, path)),
      ...going.map((it) => readTerminating([it.metadata.name, ...path], whatHolds(it))),
      ...orphans.filter(isDnsLabel).map((orphan) => readOrphan(orphan, path)),
    ]);
    return [
      {
        ...identity,
        readable: true,
        conditions: conditions.map(({ type, reason, message }) => ({ type, reason, message })),
        health: checks === forbidden ? undefined : countByHealth(checks.items),
        budgets: budgets && Object.fromEntries(budgets.items.map(summaryOf)),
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

  /** Its hierarchy and its tenant's rights go long before a namespace does, but its anchor stays. */
  async function readDeleted(
    { metadata }: SubnamespaceAnchor,
    path: [string, ...string[]],
  ): Promise<Branch[]> {
    const namespace = await unlessForbidden(client.find(Namespace, { name: metadata.name }));
    const owner =
      namespace === forbidden
        ? path[0]
        : namespace?.metadata.annotations?.[hnc.annotations.subnamespaceOf];
    if (owner !== path[0]) return read([metadata.name, ...path]);
    return readTerminating(
      [metadata.name, ...path],
      metadata.annotations?.[anchorAnnotations.heldBy],
    );
  }

  async function readTerminating(path: [string, ...string[]], message?: string): Promise<Branch[]> {
    const terminating = { type: 'Terminating', reason: 'Deleted', message };
    const branches = await read(path, true);
    return branches.map((it) => ({ ...it, conditions: [terminating, ...it.conditions] }));
  }

  /** A root that is gone, with the highest of the namespaces that it has left. */
  async function readMissingRoot(): Promise<Branch> {
    const labelSelector = name + hnc.labels.depthSuffix;
    const left = await client.list(Namespace, { labelSelector }).catch(ignoring(ForbiddenError));
    const names = new Set(left?.items.map(({ metadata }) => metadata.name));
    const tops = (left?.items ?? []).filter(
      (it) => !labelledAncestorsOf(it).some((above) => names.has(above)),
    );
    const below = await Promise.all(tops.map((it) => readOrphan(it.metadata.name, [name])));
    const message = 'this root does not exist; create it, or take it out of hierarchy.roots';
    const conditions = [{ type: 'Missing', reason: 'RootDeleted', message }];
    return { name, readable: true, conditions, children: below.flat() };
  }

  if (!top) return readMissingRoot();
  const [branch] = await read([name, ...ancestors], true);
  return branch as Branch;
}

/**
 * The release's roots. A tenant cannot read the settings, but has a copy of a RoleBinding that the
 * chart puts in each root. The role `view` can read that one. For a user who can read neither, they
 * are unknown.
 */
export async function findRoots(
  client: KubeClient,
  namespace: string,
  releaseNamespace: string,
): Promise<string[] | undefined> {
  const settings = await releaseSettings(client, releaseNamespace).catch(() => undefined);
  if (settings) return settings.roots;
  const name = 'coppice-health-observer';
  const binding = await unlessForbidden(client.find(RoleBinding, { namespace, name }));
  if (binding === forbidden) return undefined;
  return binding ? [binding.metadata.labels?.[hnc.labels.inheritedFrom] ?? namespace] : [];
}

/** The tenant of a namespace that is followed by its ancestors, as `Branch` has it. */
export function shownTenant(
  [name, ...ancestors]: [string, ...string[]],
  roots: string[] | undefined,
): Branch['tenant'] {
  if (!roots) return null;
  const { root, tenant } = tenancyBelow(name, ancestors, (it) => roots.includes(it));
  return root === name ? undefined : tenant;
}

/**
 * The terminating full namespaces under `top`, if the user may list them. They have no anchor, and
 * their parents stop listing them long before they go.
 */
async function listTerminating(client: KubeClient, top: string): Promise<Namespace[]> {
  // A tenant's refused list of the whole cluster would look like probing in the audit log.
  if (!(await isAllowed(client, { verb: 'list', resource: 'namespaces' }))) return [];
  const labelSelector = top + hnc.labels.depthSuffix;
  const fieldSelector = 'status.phase=Terminating';
  const { items } = await client.list(Namespace, { labelSelector, fieldSelector });
  return items.filter(({ metadata }) => !metadata.annotations?.[hnc.annotations.subnamespaceOf]);
}

function isDeletingNamespace({ metadata, status }: SubnamespaceAnchor): boolean {
  const isRefused = status?.status === 'Conflict' || status?.status === 'Forbidden';
  return metadata.deletionTimestamp !== undefined && !isRefused && isDnsLabel(metadata.name);
}

function summaryOf({ metadata, status }: HierarchicalResourceQuota): [string, string] {
  const summary = [status?.requestsSummary, status?.limitsSummary].filter(Boolean).join(', ');
  return [metadata.name, summary || `${metadata.name}: not counted yet`];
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

/** The table, and under it what holds each namespace that is slow to go. */
export function treeTable(trees: Branch[]): string {
  const all = trees.flatMap(outline);
  const rows = all.map(({ drawn, branch }) => {
    const { tenant = '-', readable, conditions, health = {}, budgets = {} } = branch;
    const counts = Object.entries(health).map(([state, count]) => `${count} ${state}`);
    const problems = conditions.map(({ type, reason }) => `${type} (${reason})`);
    return [
      drawn,
      tenant ?? '?',
      counts.join(', ') || '-',
      problems.join(', ') || (readable ? '-' : 'forbidden'),
      Object.values(budgets).join('; ') || '-',
    ];
  });
  const notes = all.flatMap(({ branch: { name, conditions } }) =>
    conditions
      .filter(({ type, message }) => type === 'Terminating' && message)
      .map(({ message = '' }) => asText(`"${name}" is held: ${message}`)),
  );
  return [table(['NAMESPACE', 'TENANT', 'HEALTH', 'CONDITIONS', 'BUDGETS'], rows), ...notes].join(
    '\n',
  );
}
