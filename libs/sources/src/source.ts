import type { Cache } from 'coppice/cache';
import type { ObjectName, Resource } from 'coppice/kube';
import type { Telemetry } from 'coppice/telemetry';
import type { AddOptions, QueueBackend } from 'coppice/workqueue';

export interface EnqueueOptions extends Omit<AddOptions, 'tenant'> {
  /** The cause is an object that was there before we looked. At start-up, that can wait. */
  initial?: boolean;
}

/** What a controller gives to each of its sources. */
export interface SourceContext {
  readonly cache: Cache;
  readonly queues: QueueBackend;
  readonly telemetry: Telemetry;
  /** Aborts when the controller stops. */
  readonly signal: AbortSignal;
  /** Asks for a reconcile of one of the controller's own objects. It never blocks. */
  readonly enqueue: (target: ObjectName, options?: EnqueueOptions) => void;
  /** Resolves once the queue has taken all that was enqueued. It waits out an outage of Redis. */
  readonly flush: () => Promise<void>;
}

/** Turns something in the world into keys, from when it is called until its result is disposed of. */
export type Source = (context: SourceContext) => Disposable;

/** Names a resource in a namespace, within which resource versions are ordered, in a key's versions. */
export function streamOf({ group, resource }: Resource, namespace = ''): string {
  return `${resource}.${group}/${namespace}`;
}
