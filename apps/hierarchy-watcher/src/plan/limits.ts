import type { Forest } from './forest.ts';

/** Namespaces that are to be put under a parent. */
export interface Addition {
  parent: string;
  /** How many there are, and how many levels they span. */
  count: number;
  levels: number;
  /** How many of the tenant's namespaces have been admitted and do not exist yet. */
  pending?: number;
}

/** The limit that an addition would exceed, if any. */
export function exceededLimit(forest: Forest, addition: Addition): string | undefined {
  const { parent, count, levels, pending = 0 } = addition;
  const { maxDepth, maxNamespacesPerTenant } = forest.settings;
  const depth = forest.lineageOf(parent).length + levels;
  if (depth > maxDepth) {
    return `the tree would be ${depth} levels deep, and hierarchy.maxDepth is ${maxDepth}; choose a higher parent`;
  }
  const tenant = forest.tenantBelow(parent);
  const existing = tenant === undefined ? 0 : forest.records.countLabelled(tenant) + pending;
  if (count === 0 || existing + count <= maxNamespacesPerTenant) return undefined;
  return `the tenant${tenant ? ` "${tenant}"` : ''} would have ${existing + count} namespaces, and hierarchy.maxNamespacesPerTenant is ${maxNamespacesPerTenant}; delete some, or have the limit raised`;
}
