import type { ObjectSummary } from '../plan/summary.ts';

/** A tenant can have any number of namespaces parked, so the limit is for them all together. */
const maxNamesPerTenant = 4096;

interface Reservations {
  readonly tenant: string;
  /** By name, a binding that reserves it. */
  readonly bindings: Map<string, ObjectSummary>;
}

/**
 * The names that RoleBindings have reserved while their namespaces are parked. Without these, another
 * tenant could take such a name, and with it the rights of its service accounts.
 */
export class ParkedReservations {
  readonly #byNamespace = new Map<string, Reservations>();
  readonly #countByTenant = new Map<string, number>();
  #unread = new Set<string>();

  /** Call it with the namespaces that a watch of RoleBindings begins with. */
  expect(namespaces: Iterable<string>): void {
    this.#unread = new Set(namespaces);
  }

  /** Call it once all of a namespace's bindings have been seen, or that has taken too long. */
  stopWaiting(namespace: string): void {
    this.#unread.delete(namespace);
  }

  /** The expected namespaces that may reserve names which are not yet known. */
  unread(): SetIterator<string> {
    return this.#unread.values();
  }

  /** Call it with each binding that is evicted from a parked namespace, or seen in one. */
  keep(
    tenant: string,
    { apiVersion, kind, metadata, subjectNamespaces = [] }: ObjectSummary,
  ): void {
    const { namespace = '', name } = metadata;
    const kept: Reservations = this.#byNamespace.get(namespace) ?? { tenant, bindings: new Map() };
    const binding = { apiVersion, kind, metadata: { namespace, name } };
    for (const reserved of subjectNamespaces) {
      const count = this.#countByTenant.get(kept.tenant) ?? 0;
      if (count >= maxNamesPerTenant) return;
      if (kept.bindings.has(reserved)) continue;
      kept.bindings.set(reserved, binding);
      this.#byNamespace.set(namespace, kept);
      this.#countByTenant.set(kept.tenant, count + 1);
    }
  }

  /** One binding from each parked namespace that reserves `name`. */
  bindingsReserving(name: string): ObjectSummary[] {
    return [...this.#byNamespace.values()].flatMap(({ bindings }) => bindings.get(name) ?? []);
  }

  /** Call it once a namespace is no longer parked. It gives the names that were kept for it. */
  release(namespace: string): string[] {
    this.stopWaiting(namespace);
    const kept = this.#byNamespace.get(namespace);
    if (!kept) return [];
    this.#byNamespace.delete(namespace);
    const count = (this.#countByTenant.get(kept.tenant) ?? 0) - kept.bindings.size;
    if (count > 0) this.#countByTenant.set(kept.tenant, count);
    else this.#countByTenant.delete(kept.tenant);
    return [...kept.bindings.keys()];
  }
}
