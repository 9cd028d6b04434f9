import type { Namespace } from 'coppice/kube';
import { resourcesLeftIn } from '../../plan/termination.ts';
import type { Usage } from './accounts.ts';
import { countedResourceOf } from './charge.ts';

/**
 * What still counts of a quota that was deleted with its namespace: the last usage of each resource
 * that has objects left. A tenant could otherwise keep any number of volumes, each by a finalizer.
 */
export function remainsOf(usage: Usage, namespace: Namespace): Usage {
  const left = resourcesLeftIn(namespace);
  // While there are Pods, Kubernetes may not have looked at anything else.
  if (!left || left.includes('pods')) return usage;
  const used = new Map([...usage.used].filter(([key]) => left.includes(resourceOf(key))));
  return { ...usage, used };
}

/** The resource whose objects use up a key. */
function resourceOf(key: string): string {
  if (key === 'services.nodeports') return 'services';
  if (key.endsWith('requests.storage')) return 'persistentvolumeclaims';
  if (key.endsWith('.deviceclass.resource.k8s.io/devices')) return 'resourceclaims.resource.k8s.io';
  return countedResourceOf(key) ?? 'pods';
}
