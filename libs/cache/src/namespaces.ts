/** The whole cluster, as a scope. It is a value of its own so that no list can ever mean it. */
export const allNamespaces: unique symbol = Symbol('all namespaces');
