import { once } from 'node:events';
import { Cache } from 'coppice/cache';
import type { Runtime } from 'coppice/controller';
import { ConfigMap } from 'coppice/kube';
import { durationMs } from 'coppice/sources';
import * as z from 'zod';

const schema = z.object({
  maxChecksPerTenant: z.int().min(0).default(1_000),
  minInterval: z
    .string()
    .refine((text) => (durationMs(text) ?? 0) > 0, 'must be a duration above 0, such as 1s')
    .default('1s'),
  concurrency: z.int().min(1).default(256),
  podCIDRs: z.array(z.union([z.cidrv4(), z.cidrv6()])).default([]),
});

/** The `health` section of the chart's values. */
export type Settings = z.output<typeof schema>;

export const defaultSettings: Settings = schema.parse({});

/** Calls `apply` with each valid version of the settings, until the operator stops. */
export async function followSettings(
  { client, namespace, telemetry, signal }: Runtime,
  apply: (settings: Settings) => void,
): Promise<void> {
  await using cache = new Cache({ client, telemetry, namespaces: [namespace] });
  const informer = cache.watch(ConfigMap, { fieldSelector: 'metadata.name=coppice-health' });
  informer.addEventHandler(({ type, object }) => {
    if (type !== 'add' && type !== 'update') return;
    try {
      apply(schema.parse(JSON.parse(object.data?.['settings.json'] ?? '{}')));
    } catch (error) {
      const cause = error instanceof z.ZodError ? z.prettifyError(error) : String(error);
      telemetry.log.error({ cause }, 'the ConfigMap coppice-health is invalid, and is ignored');
    }
  });
  if (!signal.aborted) await once(signal, 'abort');
}
