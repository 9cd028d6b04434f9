import { conditions, defineKind, manifest, type ObjectOf } from 'coppice/kube';
import { z } from 'zod';

const entry = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  name: z.string(),
  uid: z.string().optional(),
});

/** One schema gives the CRD, the type and the check before each reconcile. */
export const Bundle = defineKind({
  group: 'example.coppice.dev',
  version: 'v1',
  kind: 'Bundle',
  plural: 'bundles',
  spec: z.object({ objects: z.array(manifest).max(200).default([]) }).prefault({}),
  status: z.object({ objects: z.array(entry).optional(), conditions }),
  columns: [{ name: 'Ready', jsonPath: '.status.conditions[?(@.type=="Ready")].status' }],
});
export type Bundle = ObjectOf<typeof Bundle>;

/** An object that a Bundle has made. */
export type Entry = z.infer<typeof entry>;
