import { isDnsLabel } from '../object.ts';
import { checkSchema } from './check-schema.ts';
import type { KindDefinition } from './define.ts';
import { schemaAt, type SchemaNode } from './schema-node.ts';

const maxSelectableFields = 8;
const maxWarningBytes = 256;

/** Throws an error that names the first thing for which the API server would refuse the CRD. */
export function checkDefinition(definition: KindDefinition, schema: SchemaNode): void {
  checkNames(definition);
  checkSchema(schema);
  checkSelectableFields(definition, schema);
  checkScale(definition, schema);
  const { columns = [], deprecated = '' } = definition;
  for (const { name, jsonPath } of columns) {
    if (!name) throw new Error('a column has no name');
    if (!jsonPath.startsWith('.'))
      throw new Error(`the jsonPath of the column ${JSON.stringify(name)} must start with "."`);
  }
  if (Buffer.byteLength(deprecated) > maxWarningBytes || /(?! )[\p{C}\p{Z}]/u.test(deprecated))
    throw new Error(`"deprecated" must be one line of up to ${maxWarningBytes} bytes`);
}

function checkNames(definition: KindDefinition): void {
  const { group, version, kind, plural, shortNames = [], categories = [] } = definition;
  if (!group.includes('.') || !group.split('.').every(isDnsLabel)) {
    throw new Error(`the group ${JSON.stringify(group)} is not a domain such as "example.com"`);
  }
  const lowerKind = kind.toLowerCase();
  const bad = [version, lowerKind, `${lowerKind}list`, plural, ...shortNames, ...categories].find(
    (name) => !isDnsLabel(name) || !/^[a-z]/.test(name),
  );
  if (bad !== undefined) {
    throw new Error(
      `${JSON.stringify(bad)} must be a lower-case letter, then up to 62 letters, digits or "-"`,
    );
  }
  if (`${plural}.${group}`.length > 253)
    throw new Error('the plural and the group are together over 253 characters');
}

/** The server checks only how a path starts, and would fail each `kubectl scale` over a wrong one. */
function checkScale({ scale }: KindDefinition, schema: SchemaNode): void {
  if (!scale) return;
  const fields = [
    ['specReplicasPath', 'integer', ['.spec.']],
    ['statusReplicasPath', 'integer', ['.status.']],
    ['labelSelectorPath', 'string', ['.spec.', '.status.']],
  ] as const;
  for (const [name, type, starts] of fields) {
    const path = scale[name];
    if (path === undefined && name === 'labelSelectorPath') continue;
    const isPlaced = starts.some((start) => path?.startsWith(start)) && !path?.includes('[');
    if (isPlaced && schemaAt(schema, path ?? '')?.type === type) continue;
    throw new Error(
      `scale.${name} is ${JSON.stringify(path)}; it must name a field of type ${type}, and start with ${starts.join(' or ')}`,
    );
  }
}

function checkSelectableFields({ selectableFields = [] }: KindDefinition, schema: SchemaNode) {
  if (selectableFields.length > maxSelectableFields)
    throw new Error(`a kind can have at most ${maxSelectableFields} selectableFields`);
  for (const [index, path] of selectableFields.entries()) {
    const field = `the selectable field ${JSON.stringify(path)}`;
    if (selectableFields.indexOf(path) < index) throw new Error(`${field} is given twice`);
    const type = path.includes('[') ? undefined : schemaAt(schema, path)?.type;
    if (type !== 'string' && type !== 'integer' && type !== 'boolean')
      throw new Error(`${field} must be a string, an integer or a boolean, such as ".spec.color"`);
  }
}
