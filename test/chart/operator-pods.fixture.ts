import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { renderManifests } from '../../apps/cli/src/author/render/index.ts';
import { packageFile } from '../../apps/cli/src/installation.ts';

const { objects } = renderManifests({ access: { name: 'hello' }, kinds: [], crds: [] });

/** The pod templates of the example operator, and of one that `coppice manifests` renders. */
export const operatorPods = [
  parse(readFileSync(packageFile('apps/example-operator/deploy/workload.yaml'), 'utf8')),
  objects.find(({ kind }) => kind === 'Deployment'),
].map(({ spec }) => spec.template);
