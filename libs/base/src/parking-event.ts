/** What this needs of an `EventRecorder`, which is in a layer above. */
interface Recorder {
  record(
    subject: { apiVersion: string; kind: string; metadata: { name: string; namespace: string } },
    details: { type: 'Warning'; reason: string; message: string },
  ): void;
}

/** Tells a tenant, by an Event in its namespace, that a kind is parked there, and `why`. */
export function recordParking(
  events: Recorder,
  { namespace, kind }: { namespace: string; kind: string },
  why: string,
): void {
  // An operator may not read the Namespace, so its uid is unknown.
  const subject = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace, namespace } };
  events.record(subject, {
    type: 'Warning',
    reason: 'NamespaceParked',
    message: `${kind} in ${namespace} are no longer read: ${why}. Delete or shrink some, and it resumes by itself`,
  });
}
