import { basePath } from '#base';
import type { Resource } from './discovery.ts';
import { isDnsLabel } from './object.ts';

export interface RequestTarget {
  namespace?: string;
  name?: string;
  subresource?: string;
}

const collectionVerbs = new Set(['list', 'watch']);

/**
 * The path of a request, and its description for errors. Names can come from tenants, so this
 * throws a `TypeError` for one that would address another object or a whole collection.
 */
export function locate(
  verb: string,
  resource: Resource,
  target: RequestTarget,
): { path: string; action: string } {
  const { name, subresource } = target;
  const namespace = resource.namespaced ? target.namespace : undefined;
  const under = subresource ? `/${encodeURIComponent(subresource)}` : '';
  const named = name === undefined ? '' : ` ${JSON.stringify(name)}`;
  const where = namespace === undefined ? '' : ` in ${JSON.stringify(namespace)}`;
  const action = `${verb} ${resource.resource}${under}${named}${where}`;

  const problem = problemWith(verb, resource, { namespace, name, subresource });
  if (problem) throw new TypeError(`cannot ${action}: ${problem}`);
  const scope = namespace === undefined ? '' : `/namespaces/${namespace}`;
  const whole = name === undefined || (verb === 'create' && !subresource);
  const item = whole ? '' : `/${encodeURIComponent(name)}${under}`;
  return { path: `${basePath(resource)}${scope}/${resource.resource}${item}`, action };
}

function problemWith(
  verb: string,
  resource: Resource,
  { namespace, name, subresource }: RequestTarget,
) {
  if (namespace !== undefined && !isDnsLabel(namespace)) return 'that is not a namespace name';
  if (collectionVerbs.has(verb)) return undefined;
  if (resource.namespaced && namespace === undefined) return 'it needs a namespace';
  if (subresource === 'status' && !resource.hasStatus) return 'the kind has no status subresource';
  if (verb === 'create' && !subresource) return undefined;
  if (!name) return 'it needs a name';
  return /^\.\.?$|[/%]/.test(name) ? 'a name is not "." or "..", and has no "/" or "%"' : undefined;
}
