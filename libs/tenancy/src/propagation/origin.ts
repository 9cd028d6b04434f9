import type { KubeObject } from 'coppice/kube';
import { hnc } from '../hnc/index.ts';
import { isMadeByKubernetes } from './built-in.ts';

/**
 * The namespace of a copy's source, or `undefined` for an object that is not a copy. Controllers put
 * a copy's labels on what they make for it, so the label alone does not decide: a copy has no owner.
 */
export function originOf(object: KubeObject): string | undefined {
  const { labels, ownerReferences = [] } = object.metadata;
  const isDependent = ownerReferences.length > 0 || isMadeByKubernetes(object);
  return isDependent ? undefined : labels?.[hnc.labels.inheritedFrom];
}
