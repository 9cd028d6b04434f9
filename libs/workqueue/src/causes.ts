import { policy } from './policy.ts';
import type { Cause, CountedCause } from './report.ts';

/** A cause as it is stored and sent, with `''` for an absent field. The first five identify it. */
export type PackedCause = [
  type: string,
  verb: string,
  kind: string,
  namespace: string,
  name: string,
  version: string,
  count: number,
];

/** The latest causes of a key's next run, the oldest first, and how many others were dropped. */
export interface Causes {
  causes?: PackedCause[];
  moreCauses?: number;
}

/** Cuts a name to the length that is stored. Anything but text becomes `''`. */
export function toName(text: unknown): string {
  return typeof text === 'string' ? text.slice(0, policy.longestName) : '';
}

export function packCause({ type, verb, kind, namespace, name, version }: Cause): PackedCause {
  return [
    toName(type),
    toName(verb),
    toName(kind),
    toName(namespace),
    toName(name),
    toName(version),
    1,
  ];
}

export function unpackCause(packed: PackedCause): CountedCause {
  const [type, verb, kind, namespace, name, version, count] = packed;
  const cause: CountedCause = { type, count };
  if (verb) cause.verb = verb;
  if (kind) cause.kind = kind;
  if (namespace) cause.namespace = namespace;
  if (name) cause.name = name;
  if (version) cause.version = version;
  return cause;
}

/** Makes `cause` the latest of `into`. `addCause` in the Lua script does the same. */
export function addCause(into: Causes, cause: PackedCause): void {
  const causes = (into.causes ??= []);
  const at = causes.findIndex((known) => known.every((it, n) => n > 4 || it === cause[n]));
  const latest: PackedCause = [...cause];
  if (at >= 0) latest[6] += causes.splice(at, 1)[0]?.[6] ?? 0;
  if (causes.push(latest) > policy.causesKept) {
    into.moreCauses = (into.moreCauses ?? 0) + (causes.shift()?.[6] ?? 0);
  }
}
