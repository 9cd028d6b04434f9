import { shortList } from '#base';

/** The headers of a list or a watch. A Warning names the namespaces that could not be read. */
export function answerHeaders(unreadable: readonly string[]): Record<string, string> {
  const headers = { 'content-type': 'application/json', 'cache-control': 'no-cache, private' };
  if (unreadable.length === 0) return headers;
  const names = shortList(unreadable, { shown: 20 });
  const text = `coppice gateway: objects are missing or stale, as these namespaces cannot be read yet: ${names}`;
  return { ...headers, warning: `299 - "${text}"` };
}
