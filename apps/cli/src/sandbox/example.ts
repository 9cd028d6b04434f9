import { readdir, readFile } from 'node:fs/promises';
import path from 'node:path';
import type { KubeClient, Unstructured } from 'coppice/kube';
import { parse, parseAllDocuments } from 'yaml';
import { packageFile } from '../installation.ts';
import { waitForCrds, type Values } from './release.ts';

export const exampleAccount = { namespace: 'bundles-system', name: 'bundles' };

/** The chart values under which the example's OperatorScope is honoured. */
export async function exampleValues(): Promise<Values> {
  return parse(await readFile(packageFile('apps/example-operator/values.yaml'), 'utf8')) as Values;
}

/** Applies the example's manifests, scoped to `roots`. Its Deployment is left out. */
export async function installExample(client: KubeClient, roots: string[]): Promise<void> {
  const dir = packageFile('apps/example-operator/deploy');
  for (const file of (await readdir(dir)).sort()) {
    for (const document of parseAllDocuments(await readFile(path.join(dir, file), 'utf8'))) {
      if (document.get('kind') === 'Deployment') continue;
      if (document.get('kind') === 'OperatorScope') document.setIn(['spec', 'subtrees'], roots);
      await client.apply(document.toJS() as Unstructured);
    }
  }
  await waitForCrds(client);
}
