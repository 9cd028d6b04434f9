import { parseChartSettings } from '#base';
import { ConfigMap, describeKind, isDnsLabel, type KubeClient } from 'coppice/kube';
import { z } from 'zod';

/** The ConfigMap, in the controller's namespace, that the chart renders from its values. */
export const settingsName = 'coppice-scope';

const set = (item: z.ZodType<string>) => z.array(item).transform((items) => new Set(items));
const namespaces = set(z.string().refine(isDnsLabel, "not a namespace's name"));
const resource = z.object({ group: z.string().optional(), resource: z.string() });

const schema = z.object({
  roots: namespaces,
  operatorNamespaces: namespaces,
  namespaces,
  clusterRoles: set(z.string()),
  resources: set(resource.transform(describeKind)),
  redisSecret: z.string().min(1),
  bundledRedis: z.boolean().optional(),
});

/** What the admin allows. A resource is spelt as kubectl takes it: `bundles.example.coppice.dev`. */
export interface Settings extends z.output<typeof schema> {
  /** Those of `operatorNamespaces` that have been found inside a tree, and so are refused. */
  inTrees?: ReadonlySet<string>;
}

/** Throws an error that names the faulty value. */
export function parseSettings(configMap: ConfigMap): Settings {
  return parseChartSettings(schema, configMap);
}

/** The settings as the API server has them now, in the controller's `namespace`. */
export async function readSettings(client: KubeClient, namespace: string): Promise<Settings> {
  return parseSettings(await client.get(ConfigMap, { namespace, name: settingsName }));
}
