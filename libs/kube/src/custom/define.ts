import { z } from 'zod';
import { messageOf } from '../errors.ts';
import { kindOf, type Kind, type TypedKind } from '../kind.ts';
import type { KubeObject } from '../object.ts';
import { checkDefinition } from './check-definition.ts';
import type { CelRule } from './fields.ts';
import { parseObject } from './parse.ts';
import { structuralOf, type StructuralSchema } from './structural.ts';

/** A column of `kubectl get`. */
export interface Column {
  name: string;
  /** Such as `.status.conditions[?(@.type=="Ready")].status`. */
  jsonPath: string;
  /** `string` by default. */
  type?: 'string' | 'integer' | 'number' | 'boolean' | 'date';
  description?: string;
  /** Above 0, the column is shown only with `-o wide`. */
  priority?: number;
}

/** Where the scale subresource finds its fields. */
export interface ScalePaths {
  /** An integer under `.spec`, such as `.spec.replicas`. */
  specReplicasPath: string;
  /** An integer under `.status`. */
  statusReplicasPath: string;
  /** A string that holds the pods' label selector, which a HorizontalPodAutoscaler needs. */
  labelSelectorPath?: string;
}

/** One version of a custom kind. */
export interface KindDefinition<
  Spec extends z.ZodType = z.ZodType,
  Status extends z.ZodType = z.ZodType,
> {
  group: string;
  version: string;
  kind: string;
  plural: string;
  /** `Namespaced` by default. */
  scope?: 'Namespaced' | 'Cluster';
  /** Required in every object, unless it is `optional()` or has a default, as by `prefault({})`. */
  spec: Spec;
  /** Turns on the status subresource. An object may always lack its status. */
  status?: Status;
  description?: string;
  shortNames?: readonly string[];
  categories?: readonly string[];
  /** An Age column is added after these. */
  columns?: readonly Column[];
  /** Turns on the scale subresource, for `kubectl scale` and autoscalers. */
  scale?: ScalePaths;
  /** Fields that a field selector can name, such as `.spec.color`. */
  selectableFields?: readonly string[];
  /** Rules on the whole object. They can read `self.metadata.name`. */
  rules?: readonly CelRule[];
  /** The warning that the API server gives to whoever uses this version. */
  deprecated?: string;
}

/** A kind made by {@link defineKind}. */
export interface CustomKind<T extends KubeObject = KubeObject> extends TypedKind<T> {
  readonly group: string;
  readonly version: string;
  readonly plural: string;
  readonly definition: KindDefinition;
  /** The structural schema in its CRD. */
  readonly openApiSchema: StructuralSchema;
  /** Gives a copy with defaults filled in and unknown fields kept, or throws a `SchemaError`. */
  readonly parse: (object: unknown) => T;
}

/** The type of a kind's objects: `type Bundle = ObjectOf<typeof Bundle>`. */
export type ObjectOf<K> = K extends Kind<infer T> ? T : never;

type CustomObject<Spec, Status> = KubeObject &
  (undefined extends Spec ? { spec?: Spec } : { spec: Spec }) &
  ([Status] extends [never] ? unknown : { status?: Status });

/**
 * Defines a custom kind once, for its type, its `parse` and its CRD (see `crdOf`). Throws a
 * `TypeError` that names the field for what no CRD can express or the API server would refuse.
 * Only the server compiles CEL and judges its cost.
 *
 * `z.object` has the API server prune unknown fields and `z.looseObject` has it keep them. Any
 * `x-kubernetes-*` key given to a field's `meta` goes into the CRD as it is.
 */
export function defineKind<Spec extends z.ZodType, Status extends z.ZodType = z.ZodNever>(
  definition: KindDefinition<Spec, Status>,
): CustomKind<CustomObject<z.output<Spec>, z.output<Status>>> {
  type Defined = CustomObject<z.output<Spec>, z.output<Status>>;
  const { group, version, kind, plural, spec, status } = definition;
  const apiVersion = `${group}/${version}`;
  const body = z.object({ spec, ...(status && { status: status.optional() }) });
  const objectSchema = body.extend({
    apiVersion: z.literal(apiVersion),
    kind: z.literal(kind),
    metadata: z.looseObject({}),
  });
  try {
    const openApiSchema = rootSchema(structuralOf(body), definition);
    checkDefinition(definition, openApiSchema);
    const schemas = { zod: objectSchema, openApi: openApiSchema };
    const parse = (object: unknown) => parseObject(kind, schemas, object) as Defined;
    const typed = { ...kindOf<Defined>(apiVersion, kind), parse };
    return withHidden(typed, { group, version, plural, definition, openApiSchema });
  } catch (cause) {
    throw new TypeError(`cannot define the kind ${kind}: ${messageOf(cause)}`, { cause });
  }
}

/** Adds fields that a spread leaves out, so that `{ ...Backup, metadata, spec }` is a valid object. */
function withHidden<T extends object, Hidden extends Record<string, unknown>>(
  target: T,
  hidden: Hidden,
) {
  for (const [name, value] of Object.entries(hidden))
    Object.defineProperty(target, name, { value });
  return target as T & Hidden;
}

function rootSchema(
  body: StructuralSchema,
  { description, rules }: KindDefinition,
): StructuralSchema {
  return {
    ...(description && { description }),
    ...body,
    properties: {
      apiVersion: { type: 'string' },
      kind: { type: 'string' },
      metadata: { type: 'object' },
      ...(body.properties as StructuralSchema),
    },
    ...(rules?.length && { 'x-kubernetes-validations': rules }),
  };
}
