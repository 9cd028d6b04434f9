import { findProgram, run } from 'coppice/testing';
import { parseAllDocuments } from 'yaml';
import { packageFile } from '../../apps/cli/src/installation.ts';

export const chart = packageFile('deploy/chart');

/** Runs `helm template`, with the example operator's values under `values`. */
export async function template(values = {}, flags = ['--no-hooks']) {
  const files = ['-f', packageFile('apps/example-operator/values.yaml'), '-f', '-'];
  const args = ['template', 'coppice', chart, '-n', 'coppice-system', ...files, ...flags];
  return run(await findProgram('helm'), args, { input: JSON.stringify(values) });
}

export async function render(values?, flags?) {
  return parseAllDocuments(await template(values, flags))
    .map((document) => document.toJS())
    .filter(Boolean);
}
