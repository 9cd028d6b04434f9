import type { CelRule } from './fields.ts';
import type { StructuralSchema } from './structural.ts';

/** The keywords of a structural schema that our own code reads. */
export interface SchemaNode extends StructuralSchema {
  type?: string;
  format?: string;
  nullable?: boolean;
  required?: string[];
  properties?: Record<string, SchemaNode>;
  additionalProperties?: SchemaNode;
  items?: SchemaNode;
  'x-kubernetes-list-type'?: string;
  'x-kubernetes-list-map-keys'?: string[];
  'x-kubernetes-map-type'?: string;
  'x-kubernetes-validations'?: CelRule[];
}

/** The schema of an object's field, if it has one. */
export function fieldOf({ properties = {}, additionalProperties }: SchemaNode, name: string) {
  return Object.hasOwn(properties, name) ? properties[name] : additionalProperties;
}

/** The schema at a path such as `.spec.color` or `.labels['a.b']`, which cannot enter a list. */
export function schemaAt(root: SchemaNode, path: string): SchemaNode | undefined {
  const steps = [...path.matchAll(/\.([^.[\]]+)|\['((?:[^'\\]|\\.)*)'\]/gy)];
  if (steps.length === 0 || steps.map(([text]) => text).join('') !== path) return undefined;
  return steps.reduce<SchemaNode | undefined>(
    (node, [, name, quoted = '']) => node && fieldOf(node, name ?? quoted.replace(/\\(.)/g, '$1')),
    root,
  );
}
