import { Namespace, type EventRecorder } from 'coppice/kube';
import type { Parking } from './kind-cache.ts';

/** Tells a tenant, by an Event in its namespace, that a kind is parked there, and `why`. */
export function recordParking(
  events: Pick<EventRecorder, 'record'>,
  { namespace, kind }: Pick<Parking, 'namespace' | 'kind'>,
  why: string,
): void {
  // An operator may not read the Namespace, so its uid is unknown.
  const subject = { ...Namespace, metadata: { name: namespace, namespace } };
  events.record(subject, {
    type: 'Warning',
    reason: 'NamespaceParked',
    message: `${kind} in ${namespace} are no longer read: ${why}. Delete or shrink some, and it resumes by itself`,
  });
}
