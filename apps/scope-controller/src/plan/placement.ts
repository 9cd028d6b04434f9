import type { Namespace } from 'coppice/kube';
import { ancestorsOf, labelledAncestorsOf, type Tree } from 'coppice/tenancy';
import type { Settings } from '../settings.ts';
import type { Problem, EffectiveSpec } from './effective-spec.ts';

/** Where a namespace stands. */
export interface Placement {
  readonly name: string;
  /** The namespace, then its ancestors up to their root. Empty outside the trees. */
  readonly line: readonly string[];
  /** Whether the admin has listed it in `scope.namespaces`. */
  readonly listed: boolean;
  /** Missing if they are not known. */
  readonly labels?: Readonly<Record<string, string>>;
  readonly terminating: boolean;
}

/** The placement that the API server gives a namespace. Only this may lead to a write. */
export function confirmedPlacement(namespace: Namespace, settings: Settings): Placement {
  const { name, labels = {}, deletionTimestamp } = namespace.metadata;
  return {
    name,
    line: upToRoot([name, ...labelledAncestorsOf(namespace)], settings),
    listed: settings.namespaces.has(name),
    labels,
    terminating: deletionTimestamp !== undefined,
  };
}

/** The placement that the tree feed gives a namespace. It says only where to look. */
export function hintedPlacement(name: string, tree: Tree, settings: Settings): Placement {
  const node = tree.get(name);
  return {
    name,
    line: upToRoot([name, ...ancestorsOf(tree, name)], settings),
    listed: settings.namespaces.has(name),
    labels: node?.labels,
    terminating: node?.terminating ?? false,
  };
}

function upToRoot(line: string[], { roots }: Settings): string[] {
  return line.slice(0, line.findLastIndex((name) => roots.has(name)) + 1);
}

/** The child of a root that the namespace is or is below, or else the namespace itself. */
export function tenantAt({ name, line }: Placement): string {
  return line.at(-2) ?? name;
}

/** Whether the scope takes in the namespace; `undefined` if that turns on unknown labels. */
export function selects(terms: EffectiveSpec, placement: Placement): boolean | undefined {
  if (terms.namespaces.has(placement.name) && (placement.listed || placement.line.length > 0))
    return true;
  if (!placement.line.some((name) => terms.subtrees.has(name))) return false;
  return terms.selector ? placement.labels && terms.selector(placement.labels) : true;
}

/** Says so if the scope names the namespace and cannot have it. */
export function refusalAt(
  terms: EffectiveSpec,
  { name, line, listed }: Placement,
): Problem | undefined {
  if (line.length > 0 || terms.deleted) return undefined;
  const absent = 'it is not in a tree under the chart value hierarchy.roots';
  if (terms.subtrees.has(name)) return { reason: 'SubtreeNotFound', message: absent };
  if (!terms.namespaces.has(name) || listed) return undefined;
  return {
    reason: 'NamespaceNotAllowed',
    message: `${absent}, nor in the chart value scope.namespaces`,
  };
}
