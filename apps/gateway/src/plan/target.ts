/** What a request's path names, as the API server reads it. */
export interface Target {
  readonly group: string;
  readonly version: string;
  readonly resource: string;
  /** For a Namespace, this is its own name. */
  readonly namespace?: string;
  readonly name?: string;
  readonly subresource?: string;
  /** Whether the path has the deprecated `/watch/` prefix. */
  readonly isWatchPath: boolean;
}

/** Gives nothing for a path that names no resource, such as discovery's or `/version`. */
export function parseTarget(path: string): Target | undefined {
  const [root, ...rest] = path.split('/').filter(Boolean).map(decode);
  if (root !== 'api' && root !== 'apis') return undefined;
  const [group = '', version = '', ...parts] = root === 'api' ? ['', ...rest] : rest;
  const isWatchPath = parts[0] === 'watch';
  if (isWatchPath) parts.shift();
  const namespace = parts[0] === 'namespaces' ? parts[1] : undefined;
  const isInside = namespace && parts[2] && !['status', 'finalize'].includes(parts[2]);
  const [resource, name, subresource] = isInside ? parts.slice(2) : parts;
  if (!resource) return undefined;
  return { group, version, resource, namespace, name, subresource, isWatchPath };
}

export function isNamespaces({ group, resource }: Pick<Target, 'group' | 'resource'>): boolean {
  return group === '' && resource === 'namespaces';
}

/** A segment that is badly encoded names nothing, and the server will say so. */
function decode(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}
