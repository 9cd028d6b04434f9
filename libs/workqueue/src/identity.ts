/** Identifies a queue or a shared map. The platform's own have no namespace. */
export interface QueueId {
  name: string;
  /** The namespace that its operator runs in. */
  namespace?: string;
}

/** Names that start with `coppice-` are reserved for the platform. */
export function isPlatformName(name: string): boolean {
  return name.startsWith('coppice-');
}

/** A name ends up in Redis keys, hash tags and metric labels, so it is kept plain. */
export function isValidName(name: string): boolean {
  return /^[\w./-]{1,200}$/.test(name);
}

/** The id of the queue or map that an operator in `namespace` calls `name`. Throws if that is invalid. */
export function idOf(what: 'queue' | 'map', name: string, namespace: string | undefined): QueueId {
  if (!isValidName(name)) {
    throw new Error(
      `the ${what} name ${JSON.stringify(name)} must be 1 to 200 letters, digits, ".", "/", "_" or "-"`,
    );
  }
  return !namespace || isPlatformName(name) ? { name } : { name, namespace };
}

/**
 * The name that can mean no other queue: `NAMESPACE:NAME`, or `:NAME` for a queue with no namespace.
 * One of the platform's needs only its name.
 */
export function qualifiedName({ name, namespace = '' }: QueueId): string {
  return isPlatformName(name) ? name : `${namespace}:${name}`;
}
