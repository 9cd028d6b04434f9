import type { KubeObject } from 'coppice/kube';
import { hnc } from '../hnc/index.ts';

/** The ancestors that a Namespace's tree labels name, its parent first. */
export function labelledAncestorsOf(namespace: KubeObject): string[] {
  const { depthSuffix } = hnc.labels;
  const { name: self, labels = {} } = namespace.metadata;
  return Object.entries(labels)
    .filter(([key, depth]) => key.endsWith(depthSuffix) && /^\d+$/.test(depth))
    .sort(([, a], [, b]) => Number(a) - Number(b))
    .map(([key]) => key.slice(0, -depthSuffix.length))
    .filter((name) => name !== self);
}
