import type { KeyLayout } from 'coppice/redis';
import { isPlatformName, type QueueId } from '../identity.ts';

function areaOf(keys: KeyLayout, { name, namespace }: QueueId): string {
  if (isPlatformName(name)) return keys.platform;
  return namespace === undefined ? keys.operators : keys.operatorsIn(namespace);
}

/** The prefix of all the keys of a queue or map. Its hash tag keeps them on one cluster node. */
export function prefixOf(keys: KeyLayout, what: 'queue' | 'map', id: QueueId): string {
  return `${areaOf(keys, id)}${what}:{${id.name}}:`;
}

/** The key that tells the removal of a queue from its loss. It is on the queue's node. */
export function removalKeyOf(keys: KeyLayout, id: QueueId): string {
  return `${areaOf(keys, id)}removed:{${id.name}}`;
}

/** The set that has the names of this queue and of the others in its namespace. */
export function registryOf(keys: KeyLayout, id: QueueId): string {
  return `${areaOf(keys, id)}queues`;
}

/** The set of the namespaces whose queues were registered by a user that several namespaces share. */
export function namespaceRegistry(keys: KeyLayout): string {
  return `${keys.operators}namespaces`;
}
