import type { Versions } from './contract.ts';

/** Versions can outgrow a double, so they are compared as text. */
export function greaterVersion(a: string, b = ''): string {
  return (a.length === b.length ? a > b : a.length > b.length) ? a : b;
}

/** Every stream of `a` and `b`, each at its greater version. */
export function mergeVersions(a?: Versions, b?: Versions): Versions | undefined {
  if (!a || !b) return a ?? b;
  const merged = new Map(Object.entries(a));
  for (const [stream, version] of Object.entries(b)) {
    merged.set(stream, greaterVersion(version, merged.get(stream)));
  }
  return Object.fromEntries(merged);
}

/** What runs have written: the greatest version of each stream, and the streams that gave none. */
export interface Writes {
  versions?: Versions;
  unversioned?: readonly string[];
}

/** Everything that is in `a` or `b`. */
export function mergeWrites(a: Writes | undefined, b: Writes): Writes {
  const unversioned = new Set([...(a?.unversioned ?? []), ...(b.unversioned ?? [])]);
  return {
    versions: mergeVersions(a?.versions, b.versions),
    unversioned: unversioned.size > 0 ? [...unversioned] : undefined,
  };
}
