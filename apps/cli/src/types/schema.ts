import type { JSONSchema } from 'json-schema-to-typescript';
import { z } from 'zod';

/**
 * The keywords of a CRD's schema that shape a type. All others are dropped, so a `$ref` or a keyword
 * of the generator's own can neither fetch anything nor write code.
 */
export interface OpenApiSchema {
  type?: 'object' | 'array' | 'string' | 'integer' | 'number' | 'boolean';
  description?: string;
  nullable?: boolean;
  enum?: unknown[];
  required?: string[];
  properties?: Record<string, OpenApiSchema>;
  additionalProperties?: boolean | OpenApiSchema;
  items?: OpenApiSchema;
  'x-kubernetes-int-or-string'?: boolean;
  'x-kubernetes-preserve-unknown-fields'?: boolean;
  'x-kubernetes-embedded-resource'?: boolean;
}

/** YAML reads a key with no value as null, which the API server takes for absent. */
const optional = <T extends z.ZodType>(schema: T) =>
  schema.nullish().transform((value) => value ?? undefined);

export const openApiSchema: z.ZodType<OpenApiSchema> = z.lazy(() =>
  z.object({
    type: optional(z.enum(['object', 'array', 'string', 'integer', 'number', 'boolean'])),
    description: optional(z.string()),
    nullable: optional(z.boolean()),
    enum: optional(z.array(z.unknown())),
    required: optional(z.array(z.string())),
    properties: optional(z.record(z.string(), openApiSchema)),
    additionalProperties: optional(z.union([z.boolean(), openApiSchema])),
    items: optional(openApiSchema),
    'x-kubernetes-int-or-string': optional(z.boolean()),
    'x-kubernetes-preserve-unknown-fields': optional(z.boolean()),
    'x-kubernetes-embedded-resource': optional(z.boolean()),
  }),
);

/** The JSON Schema of a whole object: Kubernetes' own fields, and those of `schema`. */
export function objectSchemaOf(schema: OpenApiSchema): JSONSchema {
  const { apiVersion, kind, metadata, ...properties } = schema.properties ?? {};
  const required = schema.required?.filter((name) => Object.hasOwn(properties, name));
  const own = fieldsOf({ ...schema, properties, required });
  const { description } = schema;
  return { ...(description && { description }), allOf: [{ tsType: 'kube.KubeObject' }, own] };
}

function jsonSchemaOf(schema: OpenApiSchema): JSONSchema {
  const { description, nullable } = schema;
  const shape = shapeOf(schema);
  return {
    ...(nullable ? { anyOf: [shape, { type: 'null' }] } : shape),
    ...(description && { description }),
  };
}

function shapeOf(schema: OpenApiSchema): JSONSchema {
  const { type, items = {} } = schema;
  const choices = schema.enum?.filter((it) => typeof it !== 'object') as JSONSchema['enum'];
  if (choices?.length) return { enum: choices };
  if (schema['x-kubernetes-int-or-string']) return { type: ['number', 'string'] };
  if (schema['x-kubernetes-embedded-resource']) return objectSchemaOf(schema);
  if (type === 'object') return fieldsOf(schema);
  if (type === 'array') return { type, items: jsonSchemaOf(items) };
  return type ? { type } : { tsType: 'unknown' };
}

function fieldsOf(schema: OpenApiSchema): JSONSchema {
  const { properties = {}, required = [], additionalProperties: others } = schema;
  const fields = Object.entries(properties).map(([name, it]) => [name, jsonSchemaOf(it)] as const);
  const keepsUnknown = others === true || schema['x-kubernetes-preserve-unknown-fields'] === true;
  return {
    type: 'object',
    properties: Object.fromEntries(fields),
    required,
    additionalProperties: typeof others === 'object' ? jsonSchemaOf(others) : keepsUnknown,
  };
}
