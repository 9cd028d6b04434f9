import type { Account, ByteBudget, Excess } from '#base';
import type { KubeObject } from 'coppice/kube';
import { keptBytesOf } from './prepare.ts';

type Park = (namespace: string, excess: Excess) => void;

/** What one value of one object takes in an index, if no other object has that value. */
const indexEntryBytes = 256;

class NamespaceAccount implements Account {
  readonly namespace: string;
  bytes = 0;
  tenant: Account['tenant'];
  stored = 0;
  /** What a list that is under way has brought so far. */
  listed = 0;
  readonly #park: Park;

  constructor(namespace: string, park: Park) {
    this.namespace = namespace;
    this.#park = park;
  }

  evict(excess: Excess): void {
    this.#park(this.namespace, excess);
  }
}

/** Charges one kind's objects to their tenants. With no budget, it counts nothing. */
export class Usage implements Disposable {
  bytes = 0;
  #budget: ByteBudget | undefined;
  readonly #park: Park;
  readonly #accounts = new Map<string, NamespaceAccount>();
  /** For each index, the number of entries that an object has in it. */
  readonly #indexes = new Set<(object: KubeObject) => number>();
  /** Remembered, so that an object gives back just what it was charged. */
  readonly #charges = new WeakMap<KubeObject, number>();

  /** `park` must take the namespace's objects out of the store, and out of any list under way. */
  constructor(budget: ByteBudget | undefined, park: Park) {
    this.#budget = budget;
    this.#park = park;
  }

  /** What an object is charged. One with no namespace has no tenant. */
  bytesOf(object: KubeObject | undefined): number {
    if (!this.#budget || !object?.metadata.namespace) return 0;
    let bytes = this.#charges.get(object);
    if (bytes !== undefined) return bytes;
    bytes = keptBytesOf(object);
    for (const countEntries of this.#indexes) bytes += countEntries(object) * indexEntryBytes;
    this.#charges.set(object, bytes);
    return bytes;
  }

  /**
   * Charges each object for its entries in an index, which can take ten times as much as the object.
   * Any namespace may be parked by the time this returns. The result ends the charge for later objects.
   */
  addIndex<T extends KubeObject>(countEntries: (object: T) => number, stored: T[]): () => void {
    const count = countEntries as (object: KubeObject) => number;
    const namespaces = new Set<string>();
    for (const object of this.#budget ? stored : []) {
      const { namespace } = object.metadata;
      if (!namespace) continue;
      const bytes = count(object) * indexEntryBytes;
      this.#charges.set(object, this.bytesOf(object) + bytes);
      this.add(namespace, 'stored', bytes);
      namespaces.add(namespace);
    }
    this.#indexes.add(count);
    for (const namespace of namespaces) this.enforce(namespace);
    return () => this.#indexes.delete(count);
  }

  /** A relist shares its unchanged objects with the store, so only the larger of the two counts. */
  add(namespace: string, part: 'stored' | 'listed', bytes: number): void {
    if (!this.#budget || bytes === 0) return;
    const account = this.#accounts.get(namespace) ?? new NamespaceAccount(namespace, this.#park);
    account[part] += bytes;
    const total = Math.max(account.stored, account.listed);
    this.bytes += total - account.bytes;
    this.#budget.resize(account, total);
    if (total > 0) this.#accounts.set(namespace, account);
    else this.#accounts.delete(namespace);
  }

  /** Call it after `namespace` has grown. Any namespace of any kind may be parked by the time it returns. */
  enforce(namespace: string): void {
    const account = this.#accounts.get(namespace);
    if (account) this.#budget?.enforce(account);
  }

  roomFor(namespace: string): number {
    return this.#budget?.roomFor(namespace) ?? Infinity;
  }

  /** The most that one read past the cache may hold. */
  get maxReadBytes(): number {
    return this.#budget?.tenantBytes ?? Infinity;
  }

  [Symbol.dispose](): void {
    for (const account of this.#accounts.values()) this.#budget?.resize(account, 0);
    this.#accounts.clear();
    this.#budget = undefined;
  }
}
