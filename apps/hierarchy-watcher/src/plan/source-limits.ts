import type { HierarchySettings } from '../settings.ts';
import type { SourceObject } from './summary.ts';

export type SourceLimits = Pick<HierarchySettings, 'maxSourcesPerTenant' | 'maxSourceMiBPerTenant'>;

/** What a tenant hands down. */
export interface SourceUsage {
  readonly count: number;
  readonly bytes: number;
}

/** A source that counts against its tenant's limits. */
export interface CountedSource {
  readonly source: SourceObject;
  /** Of its namespace, below the top of the tree. */
  readonly depth: number;
  /** Whether it is a Role, a RoleBinding or a policy. */
  readonly isEssential: boolean;
}

const mebibyte = 1024 * 1024;

/** The limit that `usage` is over, as the end of a sentence that begins "the tenant would have". */
export function exceededSourceLimit(usage: SourceUsage, limits: SourceLimits): string | undefined {
  const { maxSourcesPerTenant: maxCount, maxSourceMiBPerTenant: maxMiB } = limits;
  if (usage.count > maxCount) {
    return `more than ${maxCount} propagated objects, which is hierarchy.maxSourcesPerTenant`;
  }
  if (usage.bytes <= maxMiB * mebibyte) return undefined;
  return `more than ${maxMiB} MiB of propagated objects, which is hierarchy.maxSourceMiBPerTenant`;
}

/** The whole message for a source that does not fit. */
export function sourceLimitMessage(tenant: string, limit: string): string {
  return `the tenant "${tenant}" would have ${limit}; delete some, annotate some with propagate.hnc.x-k8s.io/none=true, or have the limit raised`;
}

/**
 * The sources that do not fit, by uid, each with the limit that it would exceed, and the usage of
 * the rest. Higher namespaces come first, so that no child can crowd out its parent; then access and
 * policies; then the oldest.
 */
export function fitSources(
  all: readonly CountedSource[],
  limits: SourceLimits,
): { usage: SourceUsage; overLimit: Map<string | undefined, string> } {
  const age = ({ source: { metadata } }: CountedSource) =>
    `${metadata.creationTimestamp} ${metadata.uid}`;
  const inOrder = all.toSorted(
    (a, b) =>
      a.depth - b.depth ||
      Number(b.isEssential) - Number(a.isEssential) ||
      (age(a) < age(b) ? -1 : 1),
  );
  const overLimit = new Map<string | undefined, string>();
  let usage = { count: 0, bytes: 0 };
  for (const { source } of inOrder) {
    const next = { count: usage.count + 1, bytes: usage.bytes + source.source.bytes };
    const limit = exceededSourceLimit(next, limits);
    if (limit) overLimit.set(source.metadata.uid, limit);
    else usage = next;
  }
  return { usage, overLimit };
}
