const decimal = /^\d+$/;

/**
 * Whether the resource version `have` is `want` or later. Versions of one resource are ordered as
 * numbers; where an aggregated API gives something else, only equality counts.
 */
export function versionReaches(have: string, want: string): boolean {
  if (have === want) return true;
  if (!decimal.test(have) || !decimal.test(want)) return false;
  return have.length === want.length ? have > want : have.length > want.length;
}

/** Whether `a` is known to be earlier than `b`. Versions that are not numbers have no order. */
export function versionPrecedes(a: string, b: string): boolean {
  return a !== b && versionReaches(b, a);
}
