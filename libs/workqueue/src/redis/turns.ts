/** Items that leave in turns by tenant, and in order within a tenant. Each has a name there. */
export class Turns<T> {
  /** `head` is kept between takes: a new iterator would step over every place emptied so far. */
  readonly #lines = new Map<
    string,
    { items: Map<string, T>; head: Iterator<[string, T], undefined> }
  >();
  #size = 0;

  get size(): number {
    return this.#size;
  }

  /** Gives the item of this name, which is `item` if there was none. */
  ensure(tenant: string, name: string, item: T): T {
    let line = this.#lines.get(tenant);
    if (!line) {
      const items = new Map<string, T>();
      this.#lines.set(tenant, (line = { items, head: items.entries() }));
    }
    const known = line.items.get(name);
    if (known !== undefined) return known;
    line.items.set(name, item);
    this.#size++;
    return item;
  }

  /** Removes and gives up to `count` items. */
  take(count: number): T[] {
    const taken: T[] = [];
    for (const [tenant, line] of this.#lines) {
      const next = taken.length < count ? line.head.next().value : undefined;
      if (!next) break;
      taken.push(next[1]);
      line.items.delete(next[0]);
      this.#lines.delete(tenant);
      if (line.items.size > 0) this.#lines.set(tenant, line);
    }
    this.#size -= taken.length;
    return taken;
  }

  /** Each tenant's oldest item. */
  *heads(): Generator<T> {
    for (const { items } of this.#lines.values()) yield* items.values().take(1);
  }
}
