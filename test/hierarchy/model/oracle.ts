import { isDeepStrictEqual } from 'node:util';
import { Namespace, RoleBinding, type KubeClient } from 'coppice/kube';
import { HierarchyConfiguration, SubnamespaceAnchor } from 'coppice/tenancy';
import { depth, inheritedFrom, subnamespaceOf } from '../cluster.fixture.ts';

// What a cluster at rest must look like. It is worked out from the stored objects alone, and shares
// no code with the watcher.

export type Snapshot = Awaited<ReturnType<typeof snapshotOf>>;

export async function snapshotOf(client: KubeClient, root: string) {
  const [namespaces, anchors, hierarchies, bindings] = await Promise.all([
    client.list(Namespace, { labelSelector: 'hnc.x-k8s.io/included-namespace' }),
    client.list(SubnamespaceAnchor),
    client.list(HierarchyConfiguration),
    client.list(RoleBinding),
  ]);
  const members = namespaces.items.map(({ metadata }) => {
    const { name, labels = {}, annotations, deletionTimestamp } = metadata;
    const owner = annotations?.[subnamespaceOf];
    const hierarchy = hierarchies.items.find((it) => it.metadata.namespace === name);
    const anchor = anchors.items.find(
      (it) => it.metadata.name === name && it.metadata.namespace === owner,
    );
    return {
      ...{ name, labels, anchor, isFull: owner === undefined },
      parent: owner ?? hierarchy?.spec?.parent,
      isTerminating: deletionTimestamp !== undefined,
      bindings: bindings.items.filter((it) => it.metadata.namespace === name),
    };
  });
  return { root, members: new Map(members.map((it) => [it.name, it])) };
}

type Member = NonNullable<ReturnType<Snapshot['members']['get']>>;

/** The living ancestors, the highest first, or `undefined` if they do not lead to the root. */
function ancestorsOf({ root, members }: Snapshot, member: Member): Member[] | undefined {
  const line = [];
  for (let it = member; it.name !== root; line.unshift(it)) {
    const parent = members.get(it.parent ?? '');
    if (!parent || parent.isTerminating || line.includes(parent)) return undefined;
    it = parent;
  }
  return line;
}

const originOf = ({ metadata }: RoleBinding) => metadata.labels?.[inheritedFrom];

function selects({ metadata: { annotations = {} } }: RoleBinding, { labels }: Member): boolean {
  const { none, treeSelect, select } = Object.fromEntries(
    Object.entries(annotations).map(([key, value]) => [key.split('/')[1], value]),
  );
  if (treeSelect)
    return depth(treeSelect.replace('!', '')) in labels !== treeSelect.startsWith('!');
  const [key = '', value] = select?.split('=') ?? [];
  return !none && labels[key] === value;
}

/** The bindings in `from` that give `to` something. */
const sourcesFor = (from: Member | undefined, to: Member) =>
  (from && !from.isTerminating ? from.bindings : []).filter(
    (it) => !originOf(it) && !it.metadata.deletionTimestamp && selects(it, to),
  );

const isCopyOf = (copy: RoleBinding, source: RoleBinding) =>
  originOf(copy) === source.metadata.namespace &&
  copy.metadata.name === source.metadata.name &&
  isDeepStrictEqual([copy.roleRef, copy.subjects], [source.roleRef, source.subjects]);

/** Each copy has a living source above it, and outside an orphan's subtree each source has its copies. */
function* accessFaults(snapshot: Snapshot, member: Member): Iterable<string> {
  const ancestors = ancestorsOf(snapshot, member);
  const copies = member.bindings.filter((it) => originOf(it) && it.subjects?.length);
  for (const copy of copies) {
    const origin = originOf(copy) ?? '';
    const sources = sourcesFor(snapshot.members.get(origin), member);
    if (depth(origin) in member.labels && sources.some((it) => isCopyOf(copy, it))) continue;
    yield `${member.name}/${copy.metadata.name} grants what no living source in ${origin} gives`;
  }
  const offered = Map.groupBy(
    (ancestors ?? []).flatMap((it) => sourcesFor(it, member)),
    ({ metadata }) => metadata.name,
  );
  for (const [name, sources] of offered) {
    const existing = member.bindings.find(({ metadata }) => metadata.name === name);
    if (existing && !originOf(existing)) continue;
    // The highest source wins. One with a finalizer keeps the copies that it has, and gets no more.
    const winner = sources.findIndex(({ metadata }) => !metadata.finalizers);
    const rightful = winner < 0 ? sources : sources.slice(0, winner + 1);
    if (existing ? rightful.some((it) => isCopyOf(existing, it)) : winner < 0) continue;
    yield `${member.name} lacks ${name} from ${rightful.at(-1)?.metadata.namespace}`;
  }
}

function* placeFaults(snapshot: Snapshot, member: Member, removed: readonly string[]) {
  const { name, labels, isFull, anchor } = member;
  if (!isFull && !anchor) yield `${name} has no anchor`;
  const ancestors = ancestorsOf(snapshot, member);
  const labelled = Object.keys(labels).filter((key) => key.endsWith(depth('')));
  if (ancestors) {
    const expected = [...ancestors, member].map((it, n, all) => [
      depth(it.name),
      all.length - 1 - n,
    ]);
    const actual = labelled.map((key) => [key, Number(labels[key])]);
    if (!isDeepStrictEqual(new Map(actual), new Map(expected))) yield `${name} is mislabelled`;
    if (ancestors.some((it) => removed.includes(it.name)) || removed.includes(name)) {
      yield `${name} has outlasted the removal of its tenant`;
    }
    return;
  }
  // Only the platform makes orphans, of the full namespaces of a tenant that it removes.
  if (!removed.some((it) => depth(it) in labels)) yield `${name} is cut off from its tenant`;
  const parent = snapshot.members.get(member.parent ?? '');
  if (!isFull && (!parent || parent.isTerminating)) yield `${name} has outlasted its parent`;
}

/** All that is wrong in the namespaces that are not terminating. */
export function faultsIn(snapshot: Snapshot, removedTenants: readonly string[]): string[] {
  return [...snapshot.members.values()]
    .filter(({ isTerminating }) => !isTerminating)
    .flatMap((it) => [...placeFaults(snapshot, it, removedTenants), ...accessFaults(snapshot, it)]);
}
