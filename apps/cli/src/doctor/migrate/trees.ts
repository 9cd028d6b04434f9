import { tenancyBelow, type ManagedEntry, type SubnamespaceAnchor } from 'coppice/tenancy';
import { RE2JS } from 're2js';
import type { ClusterTrees } from '../cluster-trees.ts';
import { fault, faultsByCause, note, type Cause, type CheckResult } from '../finding.ts';
import { judgeDropOuts, judgeOperatorNamespaces } from '../trees.ts';
import type { HncFlags } from './hnc-flags.ts';
import type { PlannedRelease } from './values.ts';

/** What a takeover would do to the shape of the trees. */
export function judgeTrees(trees: ClusterTrees, release: PlannedRelease): CheckResult[] {
  const { namespace, operatorNamespaces, required } = release;
  const missing = required.filter((name) => !trees.has(name));
  return [
    ...(missing.length > 0
      ? [fault('the values name namespaces that do not exist', 'create or rename them', missing)]
      : []),
    ...judgeOperatorNamespaces(trees, [namespace, ...operatorNamespaces]),
    ...judgeDropOuts(trees),
    ...judgeHalted(trees),
    ...judgeLimits(trees),
  ];
}

function judgeHalted(trees: ClusterTrees): CheckResult[] {
  return faultsByCause(
    trees.members().flatMap((name) => {
      const top = trees.haltedAt(name);
      return top === undefined ? [] : [[name, whyHalted(trees, top)] as const];
    }),
  );
}

function whyHalted(trees: ClusterTrees, top: string): Cause {
  const halted = `the subtree of "${top}" would get no new or changed copies`;
  const parent = trees.parentOf(top);
  if (parent === undefined) {
    return { detail: `${halted}: it has no parent`, remedy: `add "${top}" to hierarchy.roots` };
  }
  const move = `give "${top}" another parent`;
  if (trees.takesPart(parent)) return { detail: `${halted}: it is in a cycle`, remedy: move };
  if (!trees.has(parent)) {
    const remedy = `create "${parent}", or ${move}`;
    return { detail: `${halted}: its parent "${parent}" does not exist`, remedy };
  }
  const highest = trees.ancestorsOf(top).at(-1) ?? parent;
  const isExcluded = [parent, highest].some(trees.settings.isExcluded);
  return {
    detail: `${halted}, and would lose the RoleBindings from above: its parent "${parent}" would not take part`,
    remedy: isExcluded ? `${move}, or none if it is a root` : `add "${highest}" to hierarchy.roots`,
  };
}

function judgeLimits(trees: ClusterTrees): CheckResult[] {
  const { roots, maxDepth, maxNamespacesPerTenant } = trees.settings;
  const lines = trees.members().map((name) => [name, ...trees.managedAncestorsOf(name)]);
  const tenantOf = (line: string[]) =>
    tenancyBelow(line[0] ?? '', line.slice(1), (it) => roots.includes(it)).tenant;
  const full = [...Map.groupBy(lines, tenantOf)].flatMap(([tenant, { length }]) =>
    length >= maxNamespacesPerTenant && !roots.includes(tenant) ? [tenant] : [],
  );
  const deep = lines.flatMap((line) => (line.length > maxDepth ? line.slice(0, 1) : []));
  return Object.entries({ maxNamespacesPerTenant: full, maxDepth: deep })
    .filter(([, names]) => names.length > 0)
    .map(([limit, names]) =>
      note(`these have reached hierarchy.${limit}, and could not grow`, 'raise it', names),
    );
}

/** The labels and annotations on namespaces that would stop flowing down, or would be removed. */
export function judgeManagedMetadata(
  trees: ClusterTrees,
  anchors: readonly SubnamespaceAnchor[],
  flags?: HncFlags,
): CheckResult[] {
  const anchorsByName = Map.groupBy(anchors, ({ metadata }) => metadata.name);
  const declaredBy = (name: string, field: 'labels' | 'annotations'): ManagedEntry[] => {
    const isOwn = (it: SubnamespaceAnchor) => it.metadata.namespace === trees.parentOf(name);
    const holder = anchorsByName.get(name)?.find(isOwn) ?? trees.hierarchies.get(name);
    return holder?.spec?.[field] ?? [];
  };
  const fields = [
    ['labels', 'managedLabels', 'managed-namespace-label', trees.settings.isManagedLabel],
    [
      'annotations',
      'managedAnnotations',
      'managed-namespace-annotation',
      trees.settings.isManagedAnnotation,
    ],
  ] as const;
  return fields.flatMap(([field, value, flag, isManaged]) => {
    // HNC puts no parentheses around an expression.
    const expressions = flags?.[flag].map((it) => RE2JS.compile(`^${it}$`));
    const wasManaged = (key: string) => expressions?.some((it) => it.matcher(key).find());
    const stops = {
      detail: `these ${field} would stop flowing down`,
      remedy: `match them with hierarchy.${value}`,
    };
    const goes = {
      detail: `hierarchy.${value} matches ${field} that no anchor or hierarchy asks for, so they would be removed`,
      remedy: `narrow the value, or put them in spec.${field} of the namespace's anchor or hierarchy`,
    };
    return faultsByCause(
      trees.members().flatMap((name) => {
        const line = [name, ...trees.managedAncestorsOf(name)];
        const asked = new Set(line.flatMap((it) => declaredBy(it, field).map(({ key }) => key)));
        const present = Object.keys(trees.namespaces.get(name)?.metadata[field] ?? {});
        return [
          ...declaredBy(name, field)
            .filter(({ key }) => wasManaged(key) !== false && !isManaged(key))
            .map(({ key }) => [`${name}: ${key}`, stops] as const),
          ...present
            .filter((key) => isManaged(key) && !wasManaged(key) && !asked.has(key))
            .map((key) => [`${name}: ${key}`, goes] as const),
        ];
      }),
    );
  });
}
