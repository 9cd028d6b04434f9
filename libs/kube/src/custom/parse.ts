import { isRecord, shortList } from '#base';
import { z } from 'zod';
import { keyOf, type KubeObject } from '../object.ts';
import { fieldOf, type SchemaNode } from './schema-node.ts';

/** An object does not fit its kind's schema. */
export class SchemaError extends Error {
  override readonly name = 'SchemaError';
  /** Every problem, with a field such as `spec.ports[0].name`. The message has the first ten. */
  readonly problems: readonly { field: string; message: string }[];

  constructor(subject: string, problems: SchemaError['problems']) {
    const named = problems.map(({ field, message }) => `${field}: ${message}`);
    super(`invalid ${subject}: ${shortList(named, { shown: 10, separator: '; ' })}`);
    this.problems = problems;
  }
}

/** A copy of `object` with the defaults of its schema filled in, and nothing taken away. */
export function parseObject(
  kind: string,
  schemas: { zod: z.ZodType; openApi: SchemaNode },
  object: unknown,
): unknown {
  let result = schemas.zod.safeParse(object);
  if (!result.success) result = schemas.zod.safeParse(withDeclaredNumbers(object, schemas.openApi));
  if (result.success) return withRawValues(object, result.data);
  const metadata = (object as Partial<KubeObject> | null | undefined)?.metadata;
  throw new SchemaError(
    metadata?.name ? `${kind} ${JSON.stringify(keyOf(metadata))}` : kind,
    result.error.issues.map(({ path, message }) => ({
      field: z.core.toDotPath(path) || '(the object)',
      message,
    })),
  );
}

/**
 * `parseJson` chooses between a number and a bigint by size, and zod by the field. This makes each
 * integer the type that zod will check it as.
 */
function withDeclaredNumbers(value: unknown, node: SchemaNode | undefined): unknown {
  if (!node) return value;
  if (node.format === 'int64') return Number.isInteger(value) ? BigInt(value as number) : value;
  if (typeof value === 'bigint') return node.type ? Number(value) : value;
  if (Array.isArray(value)) return value.map((item) => withDeclaredNumbers(item, node.items));
  if (!isRecord(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, field]) => [
      key,
      withDeclaredNumbers(field, fieldOf(node, key)),
    ]),
  );
}

/**
 * Puts back the fields that zod dropped as unknown, and the integers that were rounded for it. An
 * update would otherwise erase the first and change the second.
 */
function withRawValues(raw: unknown, parsed: unknown): unknown {
  if (typeof raw === 'bigint' && typeof parsed === 'number')
    return String(parsed) === String(raw) ? parsed : raw;
  if (Array.isArray(raw) && Array.isArray(parsed)) {
    return parsed.map((item, index) => withRawValues(raw[index], item));
  }
  if (!isRecord(raw) || !isRecord(parsed)) return parsed;
  const known = Object.entries(parsed).map(([key, value]) => [key, withRawValues(raw[key], value)]);
  return { ...raw, ...Object.fromEntries(known) } as unknown;
}
