import { chmodSync, existsSync, mkdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { asText, serialize } from '../output.ts';
import { replaceFile } from '../replace-file.ts';
import { renderModules } from './render-modules.ts';

export interface ManifestsFlags {
  out: string;
  namespace?: string;
  image?: string;
  subtree?: string[];
  replicas?: number;
  env?: Record<string, string>;
}

const header = '# Written by "coppice manifests". Do not edit.';

/**
 * `coppice manifests`: replaces the file in one step, and prints the chart's values. Rejects, having
 * changed nothing, if the modules cannot be rendered or if something else wrote the file.
 */
export async function writeManifests(files: string[], flags: ManifestsFlags): Promise<void> {
  const { out, subtree: subtrees, ...settings } = flags;
  const before = existsSync(out) ? readFileSync(out, 'utf8') : '';
  if (before && !before.includes(header)) {
    throw new Error(`${out} was not written by this command; delete it, or give another --out`);
  }
  const { objects, scope, notes } = await renderModules({
    files,
    settings: { ...settings, subtrees },
  });
  const documents = objects.map((object) => serialize(object, 'yaml'));
  mkdirSync(path.dirname(out), { recursive: true });
  replaceFile(out, `${header}\n${documents.join('\n---\n')}\n`);
  chmodSync(out, 0o644);

  for (const note of notes) console.error(asText(note));
  console.error(`Wrote ${objects.length} objects to ${asText(out)}.`);
  console.log(
    "# Add these to the lists in Coppice's Helm values, and keep the entries already there.",
  );
  console.log(serialize({ scope }, 'yaml'));
}
