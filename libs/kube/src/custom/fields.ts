import { z } from 'zod';
import type { Condition } from '../condition.ts';
import type { Unstructured } from '../object.ts';

/** A rule in CEL that the API server enforces, such as `self.min <= self.max`. */
export interface CelRule {
  rule: string;
  message?: string;
  messageExpression?: string;
  reason?:
    'FieldValueInvalid' | 'FieldValueForbidden' | 'FieldValueRequired' | 'FieldValueDuplicate';
  /** The field that the error names, relative to this one: `.max`. */
  fieldPath?: string;
  optionalOldSelf?: boolean;
}

/**
 * A copy of `schema` with CEL rules added. Only the API server runs them, whereas only `parse` runs
 * zod's `refine`. The rules are not compiled here: the server rejects a CRD whose rules are invalid
 * or may cost too much, so bound what they read with `max`.
 */
export function withRules<S extends z.ZodType>(schema: S, ...rules: CelRule[]): S {
  const earlier = (schema.meta()?.['x-kubernetes-validations'] ?? []) as CelRule[];
  return schema.meta({ ...schema.meta(), 'x-kubernetes-validations': [...earlier, ...rules] });
}

/**
 * A list that server-side apply merges entry by entry. The API server, and not `parse`, checks that
 * the entries are unique by `keys`. Each key must be a scalar that is required or has a default.
 */
export function keyedList<Item extends z.ZodType<object>>(
  item: Item,
  ...keys: [keyof z.output<Item> & string, ...(keyof z.output<Item> & string)[]]
): z.ZodArray<Item> {
  return z
    .array(item)
    .meta({ 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': keys });
}

/** A whole, named object of any kind. The API server checks its metadata and keeps all the rest. */
export const manifest: z.ZodType<Unstructured, Unstructured> = z
  .looseObject({
    apiVersion: z.string().min(1),
    kind: z.string().min(1),
    metadata: z.looseObject({ name: z.string().min(1) }),
  })
  .meta({ 'x-kubernetes-embedded-resource': true });

const condition: z.ZodType<Condition, Condition> = z.object({
  type: z.string().max(316),
  status: z.enum(['True', 'False', 'Unknown']),
  reason: z.string().min(1).max(1024),
  message: z.string().max(32_768),
  lastTransitionTime: z.iso.datetime({ offset: true }),
  observedGeneration: z.int().min(0).optional(),
});

/** The standard `status.conditions`, as an optional field: `z.object({ conditions })`. */
export const conditions = keyedList(condition, 'type').optional();
