/** Named items that leave round-robin by tenant, and in order of arrival within a tenant. */
export class RoundRobin<T> {
  /** `head` is kept between takes, because a new iterator would step over every deleted item again. */
  readonly #tenants = new Map<
    string,
    { items: Map<string, T>; head: Iterator<[string, T], undefined> }
  >();
  #size = 0;

  get size(): number {
    return this.#size;
  }

  /** Gives the tenant's item of this name, which is `item` if there was none. */
  getOrAdd(tenant: string, name: string, item: T): T {
    let own = this.#tenants.get(tenant);
    if (!own) {
      const items = new Map<string, T>();
      this.#tenants.set(tenant, (own = { items, head: items.entries() }));
    }
    const known = own.items.get(name);
    if (known !== undefined) return known;
    own.items.set(name, item);
    this.#size++;
    return item;
  }

  /** Removes and gives up to `count` items. */
  take(count: number): T[] {
    const taken: T[] = [];
    for (const [tenant, own] of this.#tenants) {
      const next = taken.length < count ? own.head.next().value : undefined;
      if (!next) break;
      taken.push(next[1]);
      own.items.delete(next[0]);
      this.#tenants.delete(tenant);
      if (own.items.size > 0) this.#tenants.set(tenant, own);
    }
    this.#size -= taken.length;
    return taken;
  }

  *items(): Generator<T> {
    for (const { items } of this.#tenants.values()) yield* items.values();
  }

  /** Each tenant's oldest item. */
  *oldestItems(): Generator<T> {
    for (const { items } of this.#tenants.values()) yield* items.values().take(1);
  }
}
