import { compile } from 'json-schema-to-typescript';
import type { Crd } from './crds.ts';
import { objectSchemaOf } from './schema.ts';

const header = `// Written by \`coppice types\`. Run that again to change it.
import * as kube from 'coppice/kube';
`;

/** The generator gives no type one of these names, which would hide a global. */
const reservedNames = ['Array', 'Map', 'Object', 'Promise', 'RegExp', 'Set', 'Symbol'];

/** `v1beta1` becomes `V1Beta1`. The generator leaves such a name as it is. */
const pascalCase = (text: string) =>
  text.replace(/(^|[.\d-])([a-z])/g, (match) => match.toUpperCase()).replace(/[.-]/g, '');

/**
 * A TypeScript module with a kind and its type for each served version of each CRD. The stored
 * version has the kind's name, and the others add theirs. Kinds of one name add their groups, as
 * does one named like `Object`. Rejects if a CRD is given twice, or serves no version.
 */
export async function typesModule(crds: readonly Crd[]): Promise<string> {
  const parts = [header];
  const names = new Set<string>();
  for (const {
    group,
    names: { kind },
    versions,
  } of crds) {
    const served = versions.filter((it) => it.served);
    const main = served.find((it) => it.storage) ?? served[0];
    if (!main) throw new Error(`${kind}.${group} serves no version`);
    const isShared =
      reservedNames.includes(pascalCase(kind)) ||
      crds.some((it) => it.names.kind === kind && it.group !== group);
    for (const version of served) {
      const words = [kind, isShared ? group : '', version === main ? '' : version.name];
      const name = pascalCase(words.join('-'));
      if (names.has(name))
        throw new Error(`two kinds would be named ${name}; is a CRD given twice?`);
      names.add(name);
      const type = await compile(objectSchemaOf(version.schema.openAPIV3Schema), name, {
        bannerComment: '',
        style: { singleQuote: true, printWidth: 100, bracketSpacing: true },
      });
      const args = `'${group}/${version.name}', '${kind}'`;
      parts.push(`${type}export const ${name} = kube.kindOf<${name}>(${args});\n`);
    }
  }
  return parts.join('\n');
}
