import type { MutationRequest } from 'coppice/controller';
import { hnc } from 'coppice/tenancy';

const ownFinalizers: readonly string[] = Object.values(hnc.finalizers);

/**
 * Gives a new anchor its finalizer, and keeps the finalizers of an anchor or a hierarchy that is
 * replaced. Adding one later would not do: a deletion that has already begun ignores it.
 */
export function addFinalizers({ object: { kind, metadata }, oldObject }: MutationRequest): void {
  if (oldObject?.metadata.deletionTimestamp) return;
  const forNew = kind === 'SubnamespaceAnchor' ? [hnc.finalizers.newAnchor] : [];
  const wanted = oldObject
    ? (oldObject.metadata.finalizers ?? []).filter((it) => ownFinalizers.includes(it))
    : forNew;
  if (wanted.length > 0)
    metadata.finalizers = [...new Set([...(metadata.finalizers ?? []), ...wanted])];
}
