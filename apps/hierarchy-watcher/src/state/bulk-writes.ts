/** Lets each tenant have one large batch of writes under way, so that others still get answers. */
export class BulkWrites {
  readonly #last = new Map<string, Promise<unknown>>();

  /** Calls `work` once the tenant's earlier work has ended, and settles as it does. */
  async run<T>(tenant: string, work: () => Promise<T>): Promise<T> {
    const result = (this.#last.get(tenant) ?? Promise.resolve()).then(work, work);
    this.#last.set(tenant, result);
    try {
      return await result;
    } finally {
      if (this.#last.get(tenant) === result) this.#last.delete(tenant);
    }
  }
}
