import { ByteBudget, oldSpaceBytes, sizeOf, type Account } from '#base';
import { ListTooLargeError } from './errors.ts';

/** For the lists under way in this process, on any client. It takes three tenants to pass the total. */
const budget = new ByteBudget({
  tenantBytes: oldSpaceBytes() / 4,
  totalBytes: oldSpaceBytes() / 2,
});

/**
 * Collects the items of one list that is made for a tenant. Its lists under way share one limit, since
 * it can start many, and all tenants' share another. Past either, the largest list of the tenant with
 * the most fails, so that a small list never fails because of a large one.
 */
export class ListBuffer<T> implements Disposable {
  readonly #action: string;
  readonly #account: Account;
  /** Missing once it has been refused, or disposed of. */
  #items: T[] | undefined = [];

  /** `action` completes "cannot …" in the error. */
  constructor(action: string, tenant: string) {
    this.#action = action;
    // A list can span namespaces, so its tenant stands for them.
    this.#account = { namespace: tenant, bytes: 0, evict: () => this[Symbol.dispose]() };
  }

  /** Throws `ListTooLargeError` if this list has been refused. */
  items(): T[] {
    if (!this.#items) throw new ListTooLargeError(this.#action, budget.tenantBytes);
    return this.#items;
  }

  /** Throws `ListTooLargeError` if this list has been refused, now or earlier. */
  add(item: T): void {
    this.items().push(item);
    budget.resize(this.#account, this.#account.bytes + sizeOf(item));
    budget.enforce(this.#account);
    this.items();
  }

  [Symbol.dispose](): void {
    budget.resize(this.#account, 0);
    this.#items = undefined;
  }
}
