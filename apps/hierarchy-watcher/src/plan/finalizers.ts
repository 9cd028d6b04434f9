import type { KubeObject } from 'coppice/kube';
import { hnc } from 'coppice/tenancy';

/** The object's finalizers with or without `name`. One that is being deleted can gain none. */
export function finalizersWith(
  { metadata }: KubeObject,
  name: string,
  wanted: boolean,
): string[] | undefined {
  const { finalizers = [], deletionTimestamp } = metadata;
  if (wanted === finalizers.includes(name) || (wanted && deletionTimestamp)) {
    return metadata.finalizers;
  }
  return wanted ? [...finalizers, name] : finalizers.filter((it) => it !== name);
}

/** Whether an anchor stays until the watcher lets it go. */
export function hasAnchorFinalizer({ metadata: { finalizers = [] } }: KubeObject): boolean {
  return [hnc.finalizers.anchor, hnc.finalizers.newAnchor].some((it) => finalizers.includes(it));
}

/** An anchor's finalizers with or without HNC's, which takes the place of the one from admission. */
export function anchorFinalizers(anchor: KubeObject, wanted: boolean): string[] | undefined {
  const { metadata } = anchor;
  if (wanted && metadata.deletionTimestamp) return metadata.finalizers;
  const finalizers = finalizersWith(anchor, hnc.finalizers.newAnchor, false);
  const swapped = { ...anchor, metadata: { ...metadata, finalizers } };
  return finalizersWith(swapped, hnc.finalizers.anchor, wanted);
}
