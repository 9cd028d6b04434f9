import { accessSync, constants, statSync } from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';

/** @typedef {Readonly<Record<string, string | undefined>>} Environment */

export const platform = `${process.platform}-${process.arch}`;

/**
 * The cache that all clones share: COPPICE_CACHE_DIR, else `coppice` in the user's cache directory.
 * @param {Environment} [env]
 * @returns {string}
 */
export function cacheDir(env = process.env) {
  const userCache = env.XDG_CACHE_HOME || path.join(env.HOME || homedir(), '.cache');
  return path.resolve(env.COPPICE_CACHE_DIR || path.join(userCache, 'coppice'));
}

/**
 * The directories of programs that the user has named, the most specific first.
 * @param {Environment} env
 */
export function namedDirs(env) {
  return ['COPPICE_PROGRAMS', 'KUBEBUILDER_ASSETS'].flatMap((variable) =>
    splitPath(env[variable]).map((dir) => {
      if (statSync(dir, { throwIfNoEntry: false })?.isDirectory()) return dir;
      throw new Error(`${variable} names ${JSON.stringify(dir)}, which is not a directory`);
    }),
  );
}

/** @param {string | undefined} list */
export function splitPath(list = '') {
  return list
    .split(path.delimiter)
    .filter(Boolean)
    .map((dir) => path.resolve(dir));
}

/**
 * The first executable file called `name` in `dirs`.
 * @param {readonly string[]} dirs
 * @param {string} name
 */
export function lookIn(dirs, name) {
  return dirs
    .map((dir) => path.join(dir, name))
    .find((file) => {
      try {
        accessSync(file, constants.X_OK);
        return statSync(file).isFile();
      } catch {
        return false;
      }
    });
}
