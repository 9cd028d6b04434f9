import type { Unstructured } from 'coppice/kube';
import type { HNCConfiguration } from 'coppice/tenancy';
import { conditionsFor, type HierarchyProblem } from './conditions.ts';
import { makesCopies } from './copies.ts';
import { isSource, originOf } from './copy.ts';
import { shortList } from './short-list.ts';
import type { PropagatedResource, ResolvedResources } from './resources.ts';

type ConfigStatus = NonNullable<HNCConfiguration['status']>;

export interface ConfigStatusInputs {
  readonly resolution: ResolvedResources;
  /** All objects of a resource in the trees, or `undefined` while some are unknown. */
  readonly objectsOf: (kind: PropagatedResource) => readonly Unstructured[] | undefined;
  /** What is wrong in each namespace. */
  readonly namespaceProblems: readonly (HierarchyProblem & { namespace: string })[];
}

/** The HNCConfiguration's status. A count that cannot be made yet stays as it was. */
export function planConfigStatus(
  inputs: ConfigStatusInputs,
  old: HNCConfiguration['status'],
): ConfigStatus {
  const resources = inputs.resolution.propagated.map((kind) => {
    const { group, version, resource } = kind.resource;
    const { mode } = kind;
    const objects = inputs.objectsOf(kind);
    const before = old?.resources?.find((it) => it.group === group && it.resource === resource);
    const sources = objects?.filter(isSource).length ?? before?.numSourceObjects;
    const copies =
      objects?.filter((it) => originOf(it) !== undefined).length ?? before?.numPropagatedObjects;
    return {
      ...{ group, version, resource, mode },
      ...(makesCopies(mode) && { numSourceObjects: sources ?? 0 }),
      ...(mode !== 'Ignore' && { numPropagatedObjects: copies ?? 0 }),
    };
  });
  resources.sort((a, b) => a.group.localeCompare(b.group) || a.resource.localeCompare(b.resource));

  const byCause = Map.groupBy(
    inputs.namespaceProblems,
    ({ type, reason }) => `${type} (${reason})`,
  );
  const summaries = [...byCause].map(([cause, namespaceProblems]) => ({
    type: 'NamespaceCondition',
    reason: namespaceProblems[0]?.type ?? '',
    message: `${cause} in ${shortList(namespaceProblems.map(({ namespace }) => namespace).sort())}`,
  }));
  summaries.sort((a, b) => a.message.localeCompare(b.message));
  const conditions = conditionsFor([...inputs.resolution.problems, ...summaries], old?.conditions);
  return { resources, ...conditions };
}
