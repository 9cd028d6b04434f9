import { z } from 'zod';
import { keyOf, type KubeObject } from '../object.ts';

const maxProblemsInMessage = 10;

/** An object does not fit its kind's schema. */
export class SchemaError extends Error {
  override readonly name = 'SchemaError';
  /** Every problem, with a field such as `spec.ports[0].name`. The message has the first ten. */
  readonly problems: readonly { field: string; message: string }[];

  constructor(subject: string, problems: SchemaError['problems']) {
    const named = problems
      .slice(0, maxProblemsInMessage)
      .map(({ field, message }) => `${field}: ${message}`);
    if (problems.length > maxProblemsInMessage)
      named.push(`and ${problems.length - maxProblemsInMessage} more`);
    super(`invalid ${subject}: ${named.join('; ')}`);
    this.problems = problems;
  }
}

/** A copy of `object` with the defaults of `schema` filled in, and nothing taken away. */
export function parseObject(kind: string, schema: z.ZodType, object: unknown): unknown {
  const result = schema.safeParse(object);
  if (result.success) return withUnknownFields(object, result.data);
  const metadata = (object as Partial<KubeObject> | null | undefined)?.metadata;
  throw new SchemaError(
    metadata?.name ? `${kind} ${JSON.stringify(keyOf(metadata))}` : kind,
    result.error.issues.map(({ path, message }) => ({
      field: z.core.toDotPath(path) || '(the object)',
      message,
    })),
  );
}

/** Puts back the fields that zod dropped as unknown. An update without them would erase them. */
function withUnknownFields(raw: unknown, parsed: unknown): unknown {
  if (Array.isArray(raw) && Array.isArray(parsed)) {
    return parsed.map((item, index) => withUnknownFields(raw[index], item));
  }
  if (!isRecord(raw) || !isRecord(parsed)) return parsed;
  const known = Object.entries(parsed).map(([key, value]) => [
    key,
    withUnknownFields(raw[key], value),
  ]);
  return { ...raw, ...Object.fromEntries(known) } as unknown;
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
