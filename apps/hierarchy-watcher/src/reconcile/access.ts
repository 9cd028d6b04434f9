import { isDeepStrictEqual } from 'node:util';
import { accessBinding } from '../plan/access.ts';
import { retryWhileNew, type NamespaceRun } from './run.ts';

/** A binding this new may be one that admission made, to read a namespace about to join a tree. */
const graceMs = 30_000;

/** Gives the watcher its rights in the namespace. */
export async function ensureAccessBinding(run: NamespaceRun): Promise<void> {
  const { name, state, client } = run;
  const wanted = accessBinding(name, state.ownNamespace);
  const existing = run.isNew ? undefined : state.trees.accessBindingIn(name);
  if (existing && !isDeepStrictEqual(existing.roleRef, wanted.roleRef)) {
    await client.delete(existing);
  } else if (isDeepStrictEqual(existing?.subjects, wanted.subjects)) return;
  // An update creates a missing binding, and unlike a create it can be allowed for one name alone.
  await retryWhileNew(run, () => client.update(wanted));
}

/** Gives up the watcher's rights in a namespace where it has no more to do. */
export async function removeAccessBinding(run: NamespaceRun): Promise<void> {
  const existing = run.state.trees.accessBindingIn(run.name);
  if (!existing) return;
  const ageMs = Date.now() - Date.parse(existing.metadata.creationTimestamp ?? '');
  if (run.forest.has(run.name) && ageMs < graceMs) run.requeueAfterMs = graceMs;
  else await run.client.delete(existing);
}
