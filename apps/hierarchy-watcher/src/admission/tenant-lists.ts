/** Four requests' worth. */
const maxListsPerTenant = 64;

/**
 * Bounds the lists that admission has under way in each tenant's namespaces. One write can ask for
 * hundreds, and they share the watcher's part of the API server with its Lease and every revocation.
 */
export class TenantLists {
  readonly #running = new Map<string, number>();

  /** Settles as `list` does, or resolves with `undefined` at once if the tenant has too many. */
  async run<T>(tenant: string, list: () => Promise<T>): Promise<T | undefined> {
    if ((this.#running.get(tenant) ?? 0) >= maxListsPerTenant) return undefined;
    this.#count(tenant, 1);
    try {
      return await list();
    } finally {
      this.#count(tenant, -1);
    }
  }

  #count(tenant: string, change: number): void {
    const count = (this.#running.get(tenant) ?? 0) + change;
    if (count > 0) this.#running.set(tenant, count);
    else this.#running.delete(tenant);
  }
}
