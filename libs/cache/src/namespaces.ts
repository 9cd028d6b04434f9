import { isDnsLabel } from 'coppice/kube';

/** The whole cluster, as a scope. It is a value of its own so that no list can ever mean it. */
export const allNamespaces: unique symbol = Symbol('all namespaces');

/** Some namespaces, or all of them. An empty list means none. */
export type Namespaces = typeof allNamespaces | readonly string[] | ReadonlySet<string>;

export function checkedName(name: string): string {
  if (isDnsLabel(name)) return name;
  const hint = name === '' ? '; for the whole cluster, pass allNamespaces' : '';
  throw new TypeError(`${JSON.stringify(name)} is not a namespace name${hint}`);
}

export function checkedNames(names: Iterable<string>): Set<string> {
  if (typeof names === 'string')
    throw new TypeError(`expected a list of namespaces, not "${names}"`);
  return new Set(Array.from(names, checkedName));
}
