import type { Versions } from './contract.ts';

/** Versions can outgrow a double, so they are compared as text. */
const isGreater = (a: string, b: string) => (a.length === b.length ? a > b : a.length > b.length);

/** Every stream of `a` and `b`, each at its greater version. */
export function mergeVersions(a?: Versions, b?: Versions): Versions | undefined {
  if (!a || !b) return a ?? b;
  const merged = new Map(Object.entries(a));
  for (const [stream, version] of Object.entries(b)) {
    if (isGreater(version, merged.get(stream) ?? '')) merged.set(stream, version);
  }
  return Object.fromEntries(merged);
}
