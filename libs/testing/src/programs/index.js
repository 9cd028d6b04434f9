import { existsSync } from 'node:fs';
import path from 'node:path';

/** @param {string} name */
export async function findProgram(name) {
  const file = path.join(process.env.KUBEBUILDER_ASSETS ?? '', name);
  if (!existsSync(file)) throw new Error(`found no ${name} in KUBEBUILDER_ASSETS`);
  return file;
}
