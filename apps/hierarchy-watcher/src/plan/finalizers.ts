import type { KubeObject } from 'coppice/kube';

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
