import { tryParseJson } from '#base';
import { describeKind, keyOf } from 'coppice/kube';
import { z } from 'zod';

export const kindSchema = z.union([
  z.string(),
  z.object({ apiVersion: z.string(), kind: z.string() }),
  z.object({ group: z.string().optional(), version: z.string().optional(), resource: z.string() }),
]);
const trackedSchema = z.object({
  tracked: kindSchema,
  namespace: z.string().optional(),
  name: z.string(),
});
const wantsSchema = z.array(z.union([trackedSchema, kindSchema]));

export type WantedKind = z.infer<typeof kindSchema>;
export type TrackedObject = z.infer<typeof trackedSchema>;

/** What a key wants to be reconciled for: the objects of a kind that it owns, or one that it read. */
export type Want = WantedKind | TrackedObject;

export const isTracked = (want: Want): want is TrackedObject =>
  typeof want === 'object' && 'tracked' in want;

export const wantId = (want: Want): string =>
  isTracked(want) ? `${describeKind(want.tracked)} ${keyOf(want)}` : describeKind(want);

/** Another version of the operator may have written the entry. What cannot be read asks for nothing. */
export function parseWants(value: string): Want[] {
  return tryParseJson(wantsSchema, value) ?? [];
}
