import { isRecord } from '#base';
import type { CelRule } from './fields.ts';
import { fieldOf, schemaAt, type SchemaNode } from './schema-node.ts';

/**
 * Throws an error that names the first field for which the API server would refuse a CRD with this
 * schema. It does not compile CEL. `hasOldSelf` is false where an update has no matching old value.
 */
export function checkSchema(node: SchemaNode, path = '', hasOldSelf = true): void {
  const problem =
    listProblem(node) ??
    objectProblem(node) ??
    (node['x-kubernetes-validations'] ?? [])
      .map((rule) => ruleProblem(rule, node, hasOldSelf))
      .find(Boolean);
  if (problem) throw new TypeError(`${path || 'rules'}: ${problem}`);
  const unknown = unknownFieldIn(node.default, node);
  if (unknown) throw new TypeError(`${path}: its default has the unknown field ${unknown}`);
  for (const [name, field] of Object.entries(node.properties ?? {}))
    checkSchema(field, path ? `${path}.${name}` : name, hasOldSelf);
  if (node.additionalProperties) checkSchema(node.additionalProperties, `${path}.*`, hasOldSelf);
  const isKeyed = node['x-kubernetes-list-type'] === 'map';
  if (node.items) checkSchema(node.items, `${path}[*]`, hasOldSelf && isKeyed);
}

function listProblem(node: SchemaNode): string | undefined {
  const { items, 'x-kubernetes-list-type': type, 'x-kubernetes-list-map-keys': keys = [] } = node;
  if (keys.length > 0 !== (type === 'map'))
    return 'x-kubernetes-list-map-keys and the list type "map" go together; use keyedList';
  if (type === undefined) return undefined;
  if (!items) return 'x-kubernetes-list-type is only for a list';
  if (type === 'atomic') return undefined;
  if (type !== 'set' && type !== 'map') return 'x-kubernetes-list-type must be atomic, set or map';
  if (items.nullable) return 'the items of a set or a keyed list cannot be nullable';
  if (type === 'set') {
    const isAtomic =
      items.type === 'object'
        ? items['x-kubernetes-map-type'] === 'atomic'
        : (items['x-kubernetes-list-type'] ?? 'atomic') === 'atomic';
    return isAtomic ? undefined : 'the items of a set must be scalars, or atomic';
  }
  for (const [index, key] of keys.entries()) {
    const problem = keys.indexOf(key) < index ? 'is given twice' : keyProblem(items, key);
    if (problem) return `the list's key ${JSON.stringify(key)} ${problem}`;
  }
  return undefined;
}

function keyProblem({ properties, required }: SchemaNode, key: string): string | undefined {
  const field = properties?.[key];
  if (!field) return 'is not a field of its items';
  if (field.type === 'object' || field.type === 'array') return 'must be a scalar';
  if (field.nullable) return 'cannot be nullable';
  if (required?.includes(key) || field.default !== undefined) return undefined;
  return 'is optional; make it required, or give it a default';
}

function objectProblem(node: SchemaNode): string | undefined {
  const { type, properties, 'x-kubernetes-map-type': mapType } = node;
  const keepsUnknown = node['x-kubernetes-preserve-unknown-fields'];
  if (keepsUnknown === false) return 'x-kubernetes-preserve-unknown-fields can only be true';
  if (mapType !== undefined && (type !== 'object' || !['atomic', 'granular'].includes(mapType)))
    return 'x-kubernetes-map-type is only for an object, and must be atomic or granular';
  if (!node['x-kubernetes-embedded-resource']) return undefined;
  if (type !== 'object' || node.additionalProperties || !(properties ?? keepsUnknown))
    return 'an embedded resource must be a loose object, or one with named fields';
  const types = Object.entries({ apiVersion: 'string', kind: 'string', metadata: 'object' });
  const wrong = types.find(([name, its]) => properties?.[name] && properties[name].type !== its);
  return wrong && `the ${wrong[0]} of an embedded resource must be of type ${wrong[1]}`;
}

function ruleProblem(cel: CelRule, node: SchemaNode, hasOldSelf: boolean): string | undefined {
  const { rule, message, messageExpression, fieldPath, optionalOldSelf } = cel;
  const code = rule.replace(/"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\/\/.*/g, '');
  const usesOldSelf = /(?<![.\w])oldSelf\b/.test(code);
  const hasLines = (text = '') => /[\r\n]/.test(text.trim());
  const isBlank = (text?: string) => Boolean(text) && text?.trim() === '';
  const problems = {
    'is empty': rule.trim() === '',
    'is on a field of no type': !node.type && !node['x-kubernetes-int-or-string'],
    'has a blank message': isBlank(message) || isBlank(messageExpression),
    'has a line break in its message': hasLines(message),
    'has a line break, so it needs a message': hasLines(rule) && !message,
    'has a fieldPath that names no field': fieldPath && !schemaAt(node, fieldPath),
    'uses oldSelf inside a list; make that a keyedList': usesOldSelf && !hasOldSelf,
    'has optionalOldSelf, but does not use oldSelf': optionalOldSelf !== undefined && !usesOldSelf,
  };
  const [problem] = Object.entries(problems).find(([, applies]) => applies) ?? [];
  return problem && `the rule ${JSON.stringify(rule)} ${problem}`;
}

/** The first field of `value` that the API server would prune. */
function unknownFieldIn(value: unknown, node: SchemaNode): string | undefined {
  const { items } = node;
  if (Array.isArray(value) && items)
    return value.map((item) => unknownFieldIn(item, items)).find(Boolean);
  if (!isRecord(value) || node['x-kubernetes-embedded-resource']) return undefined;
  return Object.entries(value)
    .map(([name, inner]) => {
      const field = fieldOf(node, name);
      if (field) return unknownFieldIn(inner, field);
      return node['x-kubernetes-preserve-unknown-fields'] ? undefined : JSON.stringify(name);
    })
    .find(Boolean);
}
