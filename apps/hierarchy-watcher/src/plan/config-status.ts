import { shortList } from '#base';
import type { HNCConfiguration } from 'coppice/tenancy';
import { conditionsFor, outsideTrees, type HierarchyProblem } from './conditions.ts';
import { makesCopies } from './copies.ts';
import type { ResolvedResources } from './resources.ts';

type ConfigStatus = NonNullable<HNCConfiguration['status']>;

export interface ObjectCounts {
  readonly sources: number;
  readonly copies: number;
}

export interface ConfigStatusInputs {
  readonly resolution: ResolvedResources;
  /** By resource, or `undefined` while some objects are unknown. */
  readonly counts: ReadonlyMap<string, ObjectCounts> | undefined;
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
    const counts = inputs.counts?.get(kind.name);
    const before = old?.resources?.find((it) => it.group === group && it.resource === resource);
    const sources = counts?.sources ?? before?.numSourceObjects;
    const copies = counts?.copies ?? before?.numPropagatedObjects;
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
  const summaries = [...byCause].map(([cause, problems]) => {
    const names = shortList(problems.map(({ namespace }) => namespace).sort());
    // A namespace outside the trees has no condition of its own to give the advice.
    const advice = problems[0]?.reason === outsideTrees.reason ? `: ${outsideTrees.message}` : '';
    const message = `${cause} in ${names}${advice}`;
    return { type: 'NamespaceCondition', reason: problems[0]?.type ?? '', message };
  });
  summaries.sort((a, b) => a.message.localeCompare(b.message));
  const conditions = conditionsFor([...inputs.resolution.problems, ...summaries], old?.conditions);
  return { resources, ...conditions };
}
