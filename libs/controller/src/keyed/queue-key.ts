import { keyOf, parseKey, type ObjectName } from 'coppice/kube';

/**
 * Like `keyOf`, for any name. One with a slash and no namespace gets a slash in front, so that it is
 * not taken for a name in a namespace.
 */
export function toQueueKey(key: ObjectName): string {
  return !key.namespace && key.name.includes('/') ? `/${key.name}` : keyOf(key);
}

/** The reverse of `toQueueKey`. */
export function fromQueueKey(key: string): ObjectName {
  return key.startsWith('/') ? { name: key.slice(1) } : parseKey(key);
}
