import { parseChartSettings } from '#base';
import { ConfigMap, type KubeClient } from 'coppice/kube';
import { treeRulesOf, type TreeRules } from 'coppice/tenancy';
import { RE2JS } from 're2js';
import { z } from 'zod';

/** The ConfigMap in which the chart gives the hierarchy watcher its values. */
export const hierarchySettingsName = 'coppice-hierarchy';

const pattern = z.string().transform((text) => RE2JS.compile(text));
const names = z.array(z.string()).default([]);

const schema = z.object({
  roots: names,
  adopt: pattern,
  excluded: pattern,
  namePattern: z.string().default(''),
  managedLabels: pattern,
  managedAnnotations: pattern,
  unpropagatedLabels: names,
  unpropagatedAnnotations: names,
  noPropagationLabels: names,
  propagatableResources: z
    .array(z.object({ group: z.string().default(''), resource: z.string() }))
    .default([]),
  maxDepth: z.int(),
  maxNamespacesPerTenant: z.int(),
  maxSourcesPerTenant: z.number().default(Infinity),
  maxSourceMiBPerTenant: z.number().default(Infinity),
});

/** The chart's `hierarchy` values. `excluded` covers the names that the chart itself excludes. */
export type HierarchySettings = z.output<typeof schema> & TreeRules;

export function parseHierarchySettings(configMap: ConfigMap): HierarchySettings {
  const values = parseChartSettings(schema, configMap);
  const rules = treeRulesOf({
    ...values,
    adopt: matcherOf(values.adopt),
    excluded: matcherOf(values.excluded),
    managedLabels: matcherOf(values.managedLabels),
    managedAnnotations: matcherOf(values.managedAnnotations),
  });
  return { ...values, ...rules };
}

/** A match is slow, and an ancestor's name is asked about for each namespace below it. */
function matcherOf(expression: RE2JS): (text: string) => boolean {
  const results = new Map<string, boolean>();
  return (text) => {
    const result = results.get(text) ?? expression.matches(text);
    results.set(text, result);
    return result;
  };
}

/** The values of the release in `namespace`. Rejects if there is none. */
export async function readHierarchySettings(client: KubeClient, namespace: string) {
  const name = hierarchySettingsName;
  return parseHierarchySettings(await client.get(ConfigMap, { namespace, name }));
}
