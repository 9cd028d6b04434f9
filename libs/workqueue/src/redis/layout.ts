import type { KeyLayout } from 'coppice/redis';

const areaOf = (keys: KeyLayout, name: string) =>
  name.startsWith('coppice-') ? keys.platform : keys.operators;

/** The prefix of all the keys of a queue or map. Its hash tag keeps them on one cluster node. */
export function prefixOf(keys: KeyLayout, what: 'queue' | 'map', name: string): string {
  return `${areaOf(keys, name)}${what}:{${name}}:`;
}

/** The set that holds the name of this queue. */
export function registryOf(keys: KeyLayout, name: string): string {
  return `${areaOf(keys, name)}queues`;
}

/** Every set of queue names. */
export function registries(keys: KeyLayout): string[] {
  return [`${keys.platform}queues`, `${keys.operators}queues`];
}
