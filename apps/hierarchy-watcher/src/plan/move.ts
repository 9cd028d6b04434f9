import { hnc } from 'coppice/tenancy';
import type { Forest } from './forest.ts';
import { exceededLimit } from './limits.ts';
import { isAboutToGo } from './removal.ts';

/** A refusal, with the HTTP status that HNC gives it. */
export interface MoveRefusal {
  readonly code: number;
  readonly message: string;
}

/** Why the shape of the trees rules out giving a member another parent, or none, if it does. */
export function moveRefusal(
  forest: Forest,
  name: string,
  parent: string | undefined,
): MoveRefusal | undefined {
  const { settings, records } = forest;
  const refuse = (message: string, code = 403) => ({ code, message });
  const owner = forest.ownerOf(name);
  if (owner !== undefined) {
    return refuse(
      `"${name}" is a subnamespace of "${owner}" and cannot be moved; remove its ${hnc.annotations.subnamespaceOf} annotation first`,
      409,
    );
  }
  if (parent === undefined) {
    if (settings.isRootOrAdopted(name)) return undefined;
    return refuse(
      `"${name}" needs a parent; have it added to hierarchy.roots or hierarchy.adopt first`,
    );
  }
  const manager = forest.managerOf(name);
  if (manager) {
    return refuse(
      `"${name}" is managed by ${JSON.stringify(manager)} and takes no parent; remove its ${hnc.annotations.managedBy} annotation first`,
    );
  }
  const quoted = JSON.stringify(parent);
  if (settings.isExcluded(parent)) {
    return refuse(`the parent ${quoted} is excluded from the trees; choose another`);
  }
  if (!records.namespace(parent) || isAboutToGo(forest, parent)) {
    return refuse(`the parent ${quoted} does not exist or is being deleted; choose another`);
  }
  if (!forest.has(parent)) {
    return refuse(
      `the parent ${quoted} is outside the trees; have it added to hierarchy.adopt first`,
    );
  }

  if (leadsTo(forest, parent, name)) {
    return refuse(
      `that would make a cycle, as ${quoted} is "${name}" or below it; choose another parent`,
      409,
    );
  }
  if (forest.isRoot(name)) {
    return refuse(`"${name}" is a root and takes no parent; take it out of hierarchy.roots first`);
  }
  const subtree = forest.subtreeOf(name);
  const levelOf = (it: string) => forest.ancestryOf(it).line.indexOf(name) + 1;
  const levels = subtree.reduce((most, it) => Math.max(most, levelOf(it)), 1);
  const staysInTenant = forest.tenantOf(parent) === forest.tenantOf(name);
  const limit = exceededLimit(forest, {
    parent,
    levels,
    count: staysInTenant ? 0 : subtree.length,
  });
  return limit === undefined ? undefined : refuse(limit);
}

/**
 * The namespaces whose admins must agree to a move: the highest that is left, and the new parent. An
 * orphan leaves those of its former ancestors that remain.
 */
export function approversOf(
  forest: Forest,
  name: string,
  parent: string | undefined,
): { namespace: string; what: string }[] {
  const kept = parent === undefined ? [] : [parent, ...forest.lineageOf(parent)];
  const left = forest.lineageOf(name).findLast((it) => forest.has(it) && !kept.includes(it));
  return [
    ...(left ? [{ namespace: left, what: `the highest ancestor that "${name}" would leave` }] : []),
    ...(parent ? [{ namespace: parent, what: 'the new parent' }] : []),
  ];
}

/** Follows parents through a cycle too, where a line stops. */
function leadsTo(forest: Forest, from: string, to: string): boolean {
  const seen = new Set([from]);
  for (const name of seen) seen.add(forest.parentOf(name) ?? name);
  return seen.has(to);
}
