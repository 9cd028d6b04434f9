import { parseChartSettings } from '#base';
import { ConfigMap, isDnsLabel, type KubeClient } from 'coppice/kube';
import { z } from 'zod';

/** The ConfigMap, in the release's namespace, that the chart renders from its `scope` values. */
export const settingsName = 'coppice-scope';

const schema = z.object({
  operatorNamespaces: z.array(z.string().refine(isDnsLabel, "not a namespace's name")),
  redisSecret: z.string(),
  bundledRedis: z.boolean().optional(),
});

/** The part of the chart's settings that decides Redis's users. */
export type RedisSettings = z.output<typeof schema>;

/** Throws an error that names the faulty value. */
export function parseRedisSettings(configMap: ConfigMap): RedisSettings {
  return parseChartSettings(schema, configMap);
}

/** Rejects if the release in `namespace` has no settings, or invalid ones. */
export async function readRedisSettings(
  client: KubeClient,
  namespace: string,
): Promise<RedisSettings> {
  return parseRedisSettings(await client.get(ConfigMap, { namespace, name: settingsName }));
}
