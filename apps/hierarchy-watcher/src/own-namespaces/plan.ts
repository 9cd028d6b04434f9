import type { OwnNamespace } from 'coppice/tenancy';
import type { Forest } from '../plan/forest.ts';
import type { ObjectSummary } from '../plan/summary.ts';

/**
 * Each namespace that holds one of `bindings` or a copy of one, with a key that is equal wherever
 * the same ones are.
 */
export function reachOf(
  bindings: readonly ObjectSummary[],
  copiesFrom: (origin: string) => readonly ObjectSummary[],
): Map<string, string> {
  const reach = new Map<string, number[]>();
  const add = ({ metadata: { namespace = '' } }: ObjectSummary, position: number) => {
    const positions = reach.get(namespace);
    if (positions) positions.push(position);
    else reach.set(namespace, [position]);
  };
  bindings.forEach(add);
  const byOrigin = Map.groupBy(bindings.entries(), ([, it]) => it.metadata.namespace ?? '');
  for (const [origin, sources] of byOrigin) {
    const positionOf = new Map(sources.map(([position, it]) => [it.metadata.name, position]));
    for (const copy of copiesFrom(origin)) {
      const position = positionOf.get(copy.metadata.name);
      if (position !== undefined && copy.copy?.grantsAccess) add(copy, position);
    }
  }
  return new Map(reach.entries().map(([name, positions]) => [name, positions.sort().join()]));
}

/** Those of `names` that are in a tree, sorted. No other namespace is named, even as a parent. */
export function describeNamespaces(
  forest: Pick<Forest, 'has' | 'parentOf'>,
  names: ReadonlySet<string>,
): OwnNamespace[] {
  return [...names]
    .filter((name) => forest.has(name))
    .sort()
    .map((name) => {
      const parent = forest.parentOf(name);
      return parent && names.has(parent) && forest.has(parent) ? { name, parent } : { name };
    });
}
