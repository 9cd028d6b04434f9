import type { SubnamespaceAnchor } from 'coppice/tenancy';
import { anotherName } from './anchor.ts';
import type { Forest } from './forest.ts';

/** A rule on names that an anchor breaks. */
export interface NameRefusal {
  readonly why: string;
  /** The tenant whose prefix the name has, if that is all that is wrong with it. */
  readonly owner?: string;
}

/**
 * The tenant whose name, with a hyphen, is the longest prefix of `name`. `own` counts as one even if
 * its top is gone. It costs one look-up for each hyphen, however many namespaces there are.
 */
function prefixOwnerOf(forest: Forest, name: string, own?: string): string | undefined {
  return prefixesOf(name).findLast((it) => it === own || isTenant(forest, it));
}

/** Whether `name` has the prefix of the tenant that a child of `parent` joins. */
export function hasOwnPrefix(forest: Forest, parent: string, name: string): boolean {
  const tenant = forest.tenantBelow(parent);
  return tenant !== undefined && prefixOwnerOf(forest, name, tenant) === tenant;
}

/** What comes before each hyphen of a name, the shortest first. */
export function prefixesOf(name: string): string[] {
  return Array.from(name.matchAll(/-/g), ({ index }) => name.slice(0, index));
}

/** Why the settings keep `name` from anyone but a cluster admin under `parent`, if they do. */
export function nameRefusal(forest: Forest, parent: string, name: string): NameRefusal | undefined {
  const { tenantPrefix, namePattern, matchesNamePattern } = forest.settings;
  if (!matchesNamePattern(name)) {
    const rule = `hierarchy.namePattern, which is ${JSON.stringify(namePattern)}`;
    return { why: `the name "${name}" does not match ${rule}; ${anotherName}` };
  }
  if (tenantPrefix === 'none') return undefined;
  const tenant = forest.tenantBelow(parent);
  const owner = prefixOwnerOf(forest, name, tenant);
  if (owner === tenant) return undefined;
  if (owner !== undefined) {
    const why = `names that begin with "${owner}-" belong to the tenant "${owner}"; ${anotherName}`;
    return { why, owner };
  }
  if (tenantPrefix !== 'required') return undefined;
  return { why: `the names in this tenant must begin with "${tenant}-"; ${anotherName}` };
}

/**
 * Admission judges a name when its anchor is created. One that has been waiting since before the name
 * became another tenant's was never judged against that tenant.
 */
export function laterTenantRefusal(
  forest: Forest,
  { metadata: { name, namespace: parent = '', creationTimestamp = '' } }: SubnamespaceAnchor,
): string | undefined {
  if (forest.isRoot(parent)) return undefined;
  const { why, owner = '' } = nameRefusal(forest, parent, name) ?? {};
  const since = forest.records.namespace(owner)?.metadata.creationTimestamp ?? '';
  return since > creationTimestamp ? why : undefined;
}

/** The namespaces of other tenants whose names would have the prefix of a new tenant `name`. */
export function strangersUnderPrefix(forest: Forest, name: string): string[] {
  return forest.records
    .namesWithPrefix(name)
    .filter((it) => forest.has(it) && !forest.isRoot(it) && forest.tenantOf(it) !== it)
    .filter((it) => (prefixOwnerOf(forest, it)?.length ?? 0) < name.length)
    .sort();
}

/** Names that are like a refused one, the likeliest first. The caller takes the first that would do. */
export function* alternativesTo(forest: Forest, parent: string, name: string): Iterable<string> {
  const tenant = forest.tenantBelow(parent);
  const label = name.toLowerCase().replace(/[^a-z0-9]+/g, '-');
  const owner = prefixOwnerOf(forest, label.slice(0, maxLength), tenant);
  const rest = owner === undefined ? label : label.slice(owner.length + 1);
  const words = wordsIn(forest.settings.namePattern);
  const stems = [
    [tenant, rest],
    [tenant, label.replaceAll('-', '')],
    ...words.flatMap((word) => [
      [tenant, rest, word],
      [tenant, word, rest],
      [tenant, word],
      [word, tenant, rest],
      [word, rest],
    ]),
  ].map((parts) => parts.filter(Boolean).join('-'));
  for (const suffix of ['', '-2', '-3', '-4', '2', '3', '4']) {
    for (const stem of stems)
      yield stem.slice(0, maxLength - suffix.length).replace(/^-+|-+$/g, '') + suffix;
  }
}

const maxLength = 63;
const maxWords = 8;

/** The literal words of a regular expression, such as `dev` and `ci` in `[a-z]+-(dev|ci)`. */
function wordsIn(pattern: string): string[] {
  const literals = pattern.replace(/\\.|\[[^\]]*\]|\{[^}]*\}|\(\?\w*[:)]/g, ' ');
  return (literals.match(/[a-z0-9]+(?:-[a-z0-9]+)*/g) ?? []).slice(0, maxWords);
}

/** A root's anchor counts from the moment that it is admitted. */
function isTenant(forest: Forest, name: string): boolean {
  const { records } = forest;
  if (records.namespace(name))
    return forest.has(name) && !forest.isRoot(name) && forest.tenantOf(name) === name;
  return records.anchorsNamed(name).some(({ metadata }) => forest.isRoot(metadata.namespace ?? ''));
}
