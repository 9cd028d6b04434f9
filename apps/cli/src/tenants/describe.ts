import { ignoring } from '#base';
import { ForbiddenError, Namespace, RoleBinding, type KubeClient } from 'coppice/kube';
import {
  anchorAnnotations,
  expiryOf,
  grantMarks,
  HierarchyConfiguration,
  hnc,
  labelledAncestorsOf,
  readBudgets,
  SubnamespaceAnchor,
  type Budget,
  type Expiry,
} from 'coppice/tenancy';
import { forbidden, unlessForbidden } from './forbidden.ts';
import { readInherited, type Inherited } from './inherited.ts';
import { findRoots, shownTenant, type Branch } from './tree.ts';
import { whatHolds } from './what-holds.ts';

/** One namespace, as far as the caller may see it. A list that it may not read is left out. */
export interface Description {
  name: string;
  parent?: string;
  /** A root has none. */
  tenant?: Branch['tenant'];
  isSubnamespace: boolean;
  children: string[];
  /** Its own and its ancestors', the nearest first. `unknown` where the caller may not read the anchor. */
  expiries: { namespace: string; state: Expiry['state'] | 'unknown'; time?: string }[];
  budgets?: Budget[];
  inherited: Inherited[];
  /** Each OperatorScope, as `namespace/name`, with the ClusterRoles that it has here. */
  operators?: { scope: string; clusterRoles: string[] }[];
  conditions: Branch['conditions'];
}

/** Needs only the role `view` in the namespace. Rejects if it cannot be read, or is in no tree. */
export async function describeNamespace(
  client: KubeClient,
  name: string,
  releaseNamespace: string,
): Promise<Description> {
  const namespace = await client.get(Namespace, { name });
  const { labels, annotations } = namespace.metadata;
  if (labels?.[name + hnc.labels.depthSuffix] === undefined)
    throw new Error(`the namespace "${name}" is in no tree`);
  const ancestors = labelledAncestorsOf(namespace);
  const owner = annotations?.[hnc.annotations.subnamespaceOf];
  const [roots, hierarchy, anchors, budgets, inherited, operators] = await Promise.all([
    findRoots(client, name, releaseNamespace),
    client.find(HierarchyConfiguration, { namespace: name, name: hnc.hierarchyName }),
    readAnchors(client, owner ? [name, ...ancestors] : []),
    readBudgets(client, name).catch(ignoring(ForbiddenError)),
    readInherited(client, namespace),
    readOperators(client, name).catch(ignoring(ForbiddenError)),
  ]);
  const { children = [], orphans = [], conditions = [] } = hierarchy?.status ?? {};
  return {
    name,
    parent: owner ?? hierarchy?.spec?.parent ?? ancestors[0],
    tenant: shownTenant([name, ...ancestors], roots),
    isSubnamespace: owner !== undefined,
    children: [...children, ...orphans],
    expiries: anchors.flatMap(({ namespace, anchor }): Description['expiries'] => {
      if (!anchor) return namespace === name ? [{ namespace, state: 'unknown' }] : [];
      const expiry = expiryOf(anchor);
      return expiry ? [{ namespace, state: expiry.state, time: expiry.text }] : [];
    }),
    ...{ budgets, inherited, operators },
    conditions: [
      ...conditions.map(({ type, reason, message }) => ({ type, reason, message })),
      ...terminationOf(namespace, anchors[0]?.anchor),
    ],
  };
}

interface AnchorOf {
  namespace: string;
  anchor?: SubnamespaceAnchor;
}

/** The anchors up a line of namespaces, to the first full one. One that is forbidden is left empty. */
async function readAnchors(client: KubeClient, line: string[]): Promise<AnchorOf[]> {
  const anchors: AnchorOf[] = [];
  for (const [index, parent] of line.slice(1).entries()) {
    const name = line[index] ?? '';
    const anchor = await unlessForbidden(
      client.find(SubnamespaceAnchor, { namespace: parent, name }),
    );
    if (anchor === forbidden) return [...anchors, { namespace: name }];
    if (!anchor) break;
    anchors.push({ namespace: name, anchor });
  }
  return anchors;
}

/** A binding with no subject is a grant on standby. */
async function readOperators(client: KubeClient, namespace: string) {
  const labelSelector = `${grantMarks.label}=operator`;
  const { items } = await client.list(RoleBinding, { namespace, labelSelector });
  const byScope = Map.groupBy(
    items.filter(({ subjects = [] }) => subjects.length > 0),
    ({ metadata }) => metadata.annotations?.[grantMarks.scope] ?? metadata.name,
  );
  return [...byScope].map(([scope, bindings]) => ({
    scope,
    clusterRoles: bindings.map(({ roleRef }) => roleRef.name).sort(),
  }));
}

function terminationOf(namespace: Namespace, anchor?: SubnamespaceAnchor) {
  if (!namespace.metadata.deletionTimestamp && !anchor?.metadata.deletionTimestamp) return [];
  const message =
    anchor?.metadata.annotations?.[anchorAnnotations.heldBy] ?? whatHolds(namespace) ?? '';
  return [{ type: 'Terminating', reason: 'Deleted', message }];
}
