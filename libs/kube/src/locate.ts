import { basePath, type Resource } from './discovery.ts';
import { isDnsLabel } from './object.ts';

export interface Place {
  namespace?: string;
  name?: string;
  subresource?: string;
}

const collectionVerbs = new Set(['list', 'watch']);

/**
 * The path of a request, and its description for errors. Names come from tenants, so one that
 * would lead to another object, or to a whole collection, is refused before anything is sent.
 */
export function locate(
  verb: string,
  resource: Resource,
  place: Place,
): { path: string; action: string } {
  const { name, subresource } = place;
  const namespace = resource.namespaced ? place.namespace : undefined;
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

function problemWith(verb: string, resource: Resource, { namespace, name, subresource }: Place) {
  if (namespace !== undefined && !isDnsLabel(namespace)) return 'that is not a namespace name';
  if (collectionVerbs.has(verb)) return undefined;
  if (resource.namespaced && namespace === undefined) return 'it needs a namespace';
  if (subresource === 'status' && !resource.hasStatus) return 'the kind has no status subresource';
  if (verb === 'create' && !subresource) return undefined;
  if (!name) return 'it needs a name';
  return /^\.\.?$|[/%]/.test(name) ? 'a name is not "." or "..", and has no "/" or "%"' : undefined;
}
