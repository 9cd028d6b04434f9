import type { Unstructured } from 'coppice/kube';
import type { HNCConfiguration } from 'coppice/tenancy';
import { conditionsFor, type Problem } from './conditions.ts';
import { makesCopies } from './copies.ts';
import { isSource, originOf } from './copy.ts';
import { listed } from './listed.ts';
import type { Propagated, Resolution } from './resources.ts';

type Status = NonNullable<HNCConfiguration['status']>;

export interface Census {
  readonly resolution: Resolution;
  /** All objects of a resource in the trees, or `undefined` while some are unknown. */
  readonly objectsOf: (kind: Propagated) => readonly Unstructured[] | undefined;
  /** What is wrong in each namespace. */
  readonly troubles: readonly (Problem & { namespace: string })[];
}

/** The HNCConfiguration's status. A count that cannot be made yet stays as it was. */
export function planConfigStatus(census: Census, old: HNCConfiguration['status']): Status {
  const resources = census.resolution.propagated.map((kind) => {
    const { group, version, resource } = kind.resource;
    const { mode } = kind;
    const objects = census.objectsOf(kind);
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

  const byCause = Map.groupBy(census.troubles, ({ type, reason }) => `${type} (${reason})`);
  const summaries = [...byCause].map(([cause, troubles]) => ({
    type: 'NamespaceCondition',
    reason: troubles[0]?.type ?? '',
    message: `${cause} in ${listed(troubles.map(({ namespace }) => namespace).sort())}`,
  }));
  summaries.sort((a, b) => a.message.localeCompare(b.message));
  const conditions = conditionsFor([...census.resolution.problems, ...summaries], old?.conditions);
  return { resources, ...conditions };
}
