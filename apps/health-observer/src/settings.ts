import type { ConfigMap } from 'coppice/kube';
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
export type HealthSettings = z.output<typeof schema>;

export const defaultSettings: HealthSettings = schema.parse({});

/** Reads the chart's ConfigMap `coppice-health`. Throws if it is invalid. */
export function parseSettings({ data }: ConfigMap): HealthSettings {
  return schema.parse(JSON.parse(data?.['settings.json'] ?? '{}'));
}
