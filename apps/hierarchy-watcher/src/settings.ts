import { messageOf, type ConfigMap } from 'coppice/kube';
import { treeRulesOf, type TreeRules } from 'coppice/tenancy';
import { LRUCache } from 'lru-cache';
import { RE2JS } from 're2js';
import { z } from 'zod';

/** The chart's `hierarchy` values, as the watcher uses them. */
export interface HierarchySettings extends TreeRules {
  readonly roots: readonly string[];
  /** Where OperatorScopes count. It is a value under `scope`. */
  readonly operatorNamespaces: readonly string[];
  /** Levels below the top of a tree. */
  readonly maxDepth: number;
  readonly maxNamespacesPerTenant: number;
  readonly maxSourcesPerTenant: number;
  readonly maxSourceMiBPerTenant: number;
  /** Whether the names that begin with a tenant's are its own, and whether it may use no others. */
  readonly tenantPrefix: 'reserved' | 'required' | 'none';
  /** What a new subnamespace's name must match, as the values have it. Empty for any name. */
  readonly namePattern: string;
  readonly matchesNamePattern: (name: string) => boolean;
  /** Each as `key=value`. */
  readonly noPropagationLabels: readonly string[];
  readonly unpropagatedLabels: readonly string[];
  readonly unpropagatedAnnotations: readonly string[];
  /** Whether a platform reserves a name, so that no subnamespace is created under it. */
  readonly isReserved: (name: string) => boolean;
}

/** Tenants choose the names that are tested, so the number of cached results is bounded. */
const maxCachedMatches = 50_000;

/** An anchored expression in Go's syntax: the same text that the admission policies match with. */
const pattern = z.string().default('^$').transform(compile);

function compile(text: string, context: z.RefinementCtx): (text: string) => boolean {
  try {
    return matcher(RE2JS.compile(text));
  } catch (error) {
    context.addIssue(messageOf(error));
    return z.NEVER;
  }
}

function matcher(expression: RE2JS): (text: string) => boolean {
  const memoMethod = (text: string) => expression.matches(text);
  // With `max`, room for them all would be allocated at once.
  const results = new LRUCache<string, boolean>({
    maxSize: maxCachedMatches,
    sizeCalculation: () => 1,
    memoMethod,
  });
  return (text) => results.memo(text);
}

const names = z.array(z.string()).default([]);

const schema = z.object({
  roots: names,
  operatorNamespaces: names,
  adopt: pattern,
  excluded: pattern,
  reserved: pattern,
  tenantPrefix: z.enum(['reserved', 'required', 'none']).default('reserved'),
  namePattern: z
    .string()
    .default('')
    .transform((text, context) => ({ text, matches: compile(text || '(?s).*', context) })),
  managedLabels: pattern,
  managedAnnotations: pattern,
  noPropagationLabels: names,
  unpropagatedLabels: names,
  unpropagatedAnnotations: names,
  propagatableResources: z
    .array(z.object({ group: z.string().default(''), resource: z.string() }))
    .default([]),
  maxDepth: z.int().positive(),
  maxNamespacesPerTenant: z.int().positive(),
  maxSourcesPerTenant: z.int().positive(),
  maxSourceMiBPerTenant: z.int().positive(),
});

/** Checks the settings as the chart writes them. Throws an error that names the faulty field. */
export function parseSettings(input: unknown): HierarchySettings {
  const parsed = schema.safeParse(input);
  if (!parsed.success) throw new Error(z.prettifyError(parsed.error));
  const {
    adopt,
    excluded,
    reserved,
    namePattern,
    managedLabels,
    managedAnnotations,
    propagatableResources,
    ...plain
  } = parsed.data;
  return {
    ...plain,
    ...treeRulesOf(parsed.data),
    isReserved: reserved,
    namePattern: namePattern.text,
    matchesNamePattern: namePattern.matches,
  };
}

/** Where the chart keeps the settings, for `followSettings`. */
export const settingsConfigMap = {
  configMap: 'coppice-hierarchy',
  parse: ({ data }: ConfigMap) => parseSettings(JSON.parse(data?.['settings.json'] ?? '{}')),
};
