import { parseJson, stringifyJson } from '#base';
import { z } from 'zod';
import { patternProblem, toGoSyntax } from './pattern.ts';

/** A structural OpenAPI v3 schema, as it appears in a CRD. */
export type StructuralSchema = Record<string, unknown>;

/** What zod writes for a field, and what {@link annotate} adds. */
interface JsonSchemaDraft extends StructuralSchema {
  type?: string;
  format?: string;
  pattern?: string;
  enum?: unknown[];
  properties?: Record<string, JsonSchemaDraft>;
  additionalProperties?: JsonSchemaDraft | boolean;
  items?: JsonSchemaDraft;
  anyOf?: JsonSchemaDraft[];
  oneOf?: JsonSchemaDraft[];
  allOf?: JsonSchemaDraft[];
  nullable?: boolean;
  unsupported?: string;
  isBigInt?: boolean;
  /** The default as text, since zod drops one that has a bigint in it. */
  defaultJson?: string;
  regexes?: { source: string; flags: string; ofFormat: boolean }[];
}

const sharedKeywords = new Set([
  ...['type', 'title', 'description', 'default', 'example', 'enum', 'nullable', 'required'],
  ...['minimum', 'maximum', 'exclusiveMinimum', 'exclusiveMaximum', 'multipleOf'],
  ...['minLength', 'maxLength', 'minItems', 'maxItems', 'minProperties', 'maxProperties'],
]);

/** The formats that the API server checks as zod does, by zod's names for them. */
const formats = new Map([
  ...['date-time', 'date', 'email', 'ipv4', 'ipv6', 'mac', 'uri', 'uuid'].map(
    (name) => [name, name] as const,
  ),
  ['base64', 'byte'],
  ['cidrv4', 'cidr'],
  ['cidrv6', 'cidr'],
]);

const expressible = new Set([
  ...[
    'string',
    'number',
    'bigint',
    'boolean',
    'enum',
    'literal',
    'template_literal',
    'any',
    'unknown',
  ],
  ...['object', 'record', 'array', 'union', 'lazy', 'never', 'null'],
  ...['optional', 'nonoptional', 'nullable', 'default', 'prefault', 'readonly'],
]);

const unsupportedHints: Record<string, string> = {
  date: 'JSON has no dates; use z.iso.datetime()',
  pipe: 'a transform would make the type differ from what the API server stores',
  tuple: 'the items of a list must all have one schema',
  intersection: 'an intersection is not structural; use extend()',
};

/** Translates `schema`. Throws an error that names the first field that no CRD can express. */
export function structuralOf(schema: z.ZodType): StructuralSchema {
  const draft = z.toJSONSchema(schema, {
    target: 'openapi-3.0',
    io: 'input',
    unrepresentable: 'any',
    metadata: withoutIds(),
    override: ({ zodSchema, jsonSchema }) => annotate(zodSchema, jsonSchema as JsonSchemaDraft),
  });
  return translate(draft as JsonSchemaDraft, '');
}

/** zod moves a schema that has an id behind a `$ref`, which a CRD cannot contain. */
function withoutIds(): z.core.$ZodRegistry<StructuralSchema> {
  const registry = z.registry<StructuralSchema>();
  registry.get = (schema) => {
    const { id, ...meta } = z.globalRegistry.get(schema) ?? {};
    return meta;
  };
  return registry;
}

/**
 * Records what JSON Schema would lose: which zod types it lacks, bigints, and the flags of regular
 * expressions.
 */
function annotate(schema: z.core.$ZodTypes, draft: JsonSchemaDraft): void {
  const { def } = schema._zod;
  if (!expressible.has(def.type)) {
    draft.unsupported = unsupportedHints[def.type] ?? `a CRD has nothing like zod's ${def.type}`;
  } else if (
    (def.type === 'default' || def.type === 'prefault') &&
    def.defaultValue !== undefined
  ) {
    // zod does not check a default, but the API server does.
    const { data, error } = z.safeParse(def.innerType, def.defaultValue);
    const [issue] = error?.issues ?? [];
    if (issue) {
      const where = issue.path.length > 0 ? ` at ${z.core.toDotPath(issue.path)}` : '';
      draft.unsupported ??= `its default is invalid${where}: ${issue.message}`;
    } else {
      // The server checks a default against CEL rules before it fills in the defaults inside it.
      draft.defaultJson = stringifyJson(def.type === 'prefault' ? data : def.defaultValue);
    }
  } else if (def.type === 'bigint') {
    Object.assign(draft, { type: 'integer', isBigInt: true }, boundsOf(def));
  } else if (def.type === 'string') {
    const checks = [def, ...(def.checks ?? []).map((check) => check._zod.def)];
    draft.regexes = (checks as { format?: string; pattern?: RegExp }[]).flatMap(
      ({ format, pattern }) =>
        pattern
          ? { source: pattern.source, flags: pattern.flags, ofFormat: format !== 'regex' }
          : [],
    );
  }
}

/** A CRD's bounds are floats, so one that a float cannot hold exactly is left to `parse`. */
function boundsOf(def: z.core.$ZodBigIntDef): StructuralSchema {
  const lower = 'format' in def && def.format === 'uint64' ? [0] : [];
  const upper: number[] = [];
  for (const check of def.checks ?? []) {
    const {
      check: name,
      value,
      inclusive,
    } = check._zod.def as z.core.$ZodCheckDef &
      Partial<Pick<z.core.$ZodCheckLessThanDef, 'value' | 'inclusive'>>;
    if (!Number.isSafeInteger(Number(value))) continue;
    if (name === 'greater_than') lower.push(Number(value) + (inclusive ? 0 : 1));
    if (name === 'less_than') upper.push(Number(value) - (inclusive ? 0 : 1));
  }
  return {
    ...(lower.length > 0 && { minimum: Math.max(...lower) }),
    ...(upper.length > 0 && { maximum: Math.min(...upper) }),
  };
}

function translate(source: JsonSchemaDraft, path: string): StructuralSchema {
  const fieldError = (why: string) => new TypeError(`${path}: ${why}`);
  const draft = flatten(source, fieldError);
  if (draft.unsupported) throw fieldError(draft.unsupported);
  if ('$ref' in draft) throw fieldError('a CRD cannot be recursive; end it with z.unknown()');
  if ('not' in draft) throw fieldError('no value is allowed here');
  const kept = Object.fromEntries(
    Object.entries(draft).filter(([key]) => sharedKeywords.has(key) || key.startsWith('x-kube')),
  );
  if (draft.defaultJson) kept.default = parseJson(draft.defaultJson);
  if (draft.isBigInt) kept.format = 'int64';
  if (draft.enum && draft.nullable && draft.type) {
    // The API server rejects null under `enum`, even one that lists it, but accepts it under
    // `anyOf`.
    const { enum: values, ...others } = kept;
    return { ...others, anyOf: [{ enum: values }] };
  }
  if (draft.type === 'object') return { ...kept, ...fieldsOf(draft, path, fieldError) };
  if (draft.type === 'array') return { ...kept, items: translate(draft.items ?? {}, `${path}[*]`) };
  if (draft.type === 'string') return { ...kept, ...stringKeywordsOf(draft, fieldError) };
  if (draft.type || draft['x-kubernetes-int-or-string']) return kept;
  if (draft.enum) throw fieldError('the values of an enum must all have one type');
  return { ...kept, nullable: true, 'x-kubernetes-preserve-unknown-fields': true };
}

type FieldErrorFactory = (why: string) => Error;

/** Turns a union into the single schema that a CRD has for it. */
function flatten(draft: JsonSchemaDraft, fieldError: FieldErrorFactory): JsonSchemaDraft {
  const { anyOf, oneOf, ...rest } = draft;
  const all = anyOf ?? oneOf;
  if (!all || draft.unsupported) return draft;
  const members = all
    .map((member) => flatten(member, fieldError))
    .filter((member) => !(member.enum?.length === 1 && member.enum[0] === null));
  if (members.length < all.length || members.some((m) => m.nullable)) rest.nullable = true;
  if (members.length === 1) return { ...members[0], ...rest };
  const types = [...new Set(members.map((member) => member.type))];
  if (types.length === 1 && members.every((member) => member.enum)) {
    return { ...rest, type: types[0], enum: members.flatMap((member) => member.enum) };
  }
  if (types.sort().join() === 'integer,string' && !members.some((m) => m.isBigInt)) {
    return { ...rest, 'x-kubernetes-int-or-string': true };
  }
  throw fieldError(
    'a union must be of literals of one type, or of z.int() and z.string(); ' +
      'for alternatives, use optional fields and a CEL rule',
  );
}

function fieldsOf(
  draft: JsonSchemaDraft,
  path: string,
  fieldError: FieldErrorFactory,
): StructuralSchema {
  const { properties, additionalProperties: others } = draft;
  const open = { 'x-kubernetes-preserve-unknown-fields': true };
  const isLoose = typeof others === 'object' ? Object.keys(others).length === 0 : others === true;
  const named = Object.entries(properties ?? {});
  if (typeof others === 'object' && !isLoose) {
    if (named.length > 0) throw fieldError('an object has either named fields or a catchall');
    return { additionalProperties: translate(others, `${path}.*`) };
  }
  const fields = named.map(([name, field]) => [
    name,
    translate(field, path ? `${path}.${name}` : name),
  ]);
  return {
    ...(fields.length > 0 && { properties: Object.fromEntries(fields) as StructuralSchema }),
    ...(isLoose && open),
  };
}

function stringKeywordsOf(draft: JsonSchemaDraft, fieldError: FieldErrorFactory): StructuralSchema {
  const format = formats.get(draft.format ?? '');
  const { regexes = [] } = draft;
  const patterns = regexes.flatMap(({ source, flags, ofFormat }) => {
    const pattern = toGoSyntax(source, flags);
    // What the API server cannot check of a format is left to `parse`.
    return ofFormat && (format || patternProblem(pattern)) ? [] : pattern;
  });
  // A template literal, or a pattern given through `meta`, has no expression of its own.
  if (regexes.length === 0 && draft.pattern !== undefined)
    patterns.push(toGoSyntax(draft.pattern, ''));
  for (const pattern of patterns) {
    const problem = patternProblem(pattern);
    if (problem) throw fieldError(`the API server cannot match /${pattern}/: ${problem}`);
  }
  const [pattern, ...more] = patterns;
  return {
    ...(format && { format }),
    ...(pattern !== undefined && { pattern }),
    ...(more.length > 0 && { allOf: more.map((other) => ({ pattern: other })) }),
  };
}
