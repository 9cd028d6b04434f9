import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';

/** @typedef {Record<string, {version?: string, optional?: boolean}>} Packages */

/**
 * Whether node_modules contains what the lock file asks for, going by npm's own record of it.
 * @param {string} root
 */
export function dependenciesAreInstalled(root) {
  const record = path.join(root, 'node_modules', '.package-lock.json');
  if (!existsSync(record)) return false;
  const installed = packagesIn(record);
  return Object.entries(packagesIn(path.join(root, 'package-lock.json'))).every(
    ([where, { version, optional }]) =>
      where === '' || installed[where]?.version === version || (optional && !installed[where]),
  );
}

/**
 * @param {string} file
 * @returns {Packages}
 */
function packagesIn(file) {
  return JSON.parse(readFileSync(file, 'utf8')).packages;
}
