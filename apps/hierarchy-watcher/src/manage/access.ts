import { isDeepStrictEqual } from 'node:util';
import { accessBinding } from '../plan/access.ts';
import { patiently, type Pass } from './pass.ts';

/** Admission takes a binding to look into a namespace that is about to join a tree. */
const graceMs = 30_000;

/** Gives the watcher its rights in the namespace. */
export async function takeAccess(pass: Pass): Promise<void> {
  const { name, view, client } = pass;
  const wanted = accessBinding(name, view.home);
  const existing = pass.isNew ? undefined : view.structure.accessTo(name);
  if (existing && !isDeepStrictEqual(existing.roleRef, wanted.roleRef)) {
    await client.delete(existing);
  } else if (isDeepStrictEqual(existing?.subjects, wanted.subjects)) return;
  // An update creates a missing binding, and unlike a create it can be allowed for one name alone.
  await patiently(pass, () => client.update(wanted));
}

/** Gives up the watcher's rights in a namespace where it has no more to do. */
export async function giveUpAccess(pass: Pass): Promise<void> {
  const existing = pass.view.structure.accessTo(pass.name);
  if (!existing) return;
  const ageMs = Date.now() - Date.parse(existing.metadata.creationTimestamp ?? '');
  if (pass.forest.has(pass.name) && ageMs < graceMs) pass.revisitMs = graceMs;
  else await pass.client.delete(existing);
}
