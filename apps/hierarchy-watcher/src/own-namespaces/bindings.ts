import type { Index, Informer } from 'coppice/cache';
import type { UserInfo } from 'coppice/controller';
import type { ObjectSummary } from '../plan/summary.ts';
import { hasDigest, userDigestsOf } from './subjects.ts';

/** A binding with more subjects is searched on each request, so that the index stays small. */
const maxIndexedSubjects = 32;
const large = 'large';

/** Made by the first review, so a cluster where nobody asks pays nothing. */
const indexes = new WeakMap<Informer<ObjectSummary>, Index<ObjectSummary>>();

/** The RoleBindings, other than copies, that name the user or one of their groups. */
export function bindingsNaming(informer: Informer<ObjectSummary>, user: UserInfo): ObjectSummary[] {
  const index =
    indexes.get(informer) ??
    informer.index(({ subjectDigests = [] }) =>
      subjectDigests.length > maxIndexedSubjects ? [large] : subjectDigests.map(String),
    );
  indexes.set(informer, index);
  const digests = userDigestsOf(user);
  const namesUser = ({ subjectDigests = [] }: ObjectSummary) =>
    digests.some((digest) => hasDigest(subjectDigests, digest));
  const small = new Set(digests.flatMap((digest) => index.get(String(digest))));
  return [...small, ...index.get(large).filter(namesUser)];
}

/**
 * Waits for the lists that are under way now, and not for any that start later. Rejects if the
 * signal aborts first.
 */
export async function awaitLists(informer: Informer<ObjectSummary>, signal: AbortSignal) {
  for (const { namespace, state } of informer.unsyncedStreams()) {
    if (state === 'syncing') await informer.settled({ namespace, signal });
  }
}
