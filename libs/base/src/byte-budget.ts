import { oldSpaceBytes } from './heap.ts';

const defaultTenantBytes = 256 * 2 ** 20;

interface BudgetOptions {
  /** 256 MiB by default, or half of the total if that is less. */
  tenantBytes?: number;
  /** Budgets that name none share half of the heap. */
  totalBytes?: number;
  /** Each namespace is its own tenant by default. */
  tenantOf?: (namespace: string) => string;
}

/** Which limit an account was evicted for. */
export interface Excess {
  readonly tenant: string;
  /** `tenant` if it passed its own budget. `total` if all together were too much, and it had the most. */
  readonly limit: 'tenant' | 'total';
  readonly limitBytes: number;
}

/** Memory that can be freed in one piece, such as one kind's objects in a namespace, or one list. */
export interface Account {
  readonly namespace: string;
  /** Only the budget changes this and `tenant`. */
  bytes: number;
  tenant?: Tenant;
  /** Must bring `bytes` to zero before it returns. */
  evict(excess: Excess): void;
}

interface Tenant {
  readonly name: string;
  bytes: number;
  readonly accounts: Set<Account>;
}

interface Total {
  readonly limit: number;
  bytes: number;
  readonly tenants: Set<Tenant>;
}

const newTotal = (limit: number): Total => ({ limit, bytes: 0, tenants: new Set() });

const processTotal = newTotal(oldSpaceBytes() / 2);

function largest<T extends { bytes: number }>(items: Set<T>): T {
  return items.values().reduce((most, it) => (it.bytes > most.bytes ? it : most));
}

/** Keeps each tenant's accounts, and all tenants' together, within their limits. */
export class ByteBudget {
  readonly tenantBytes: number;
  readonly #total: Total;
  readonly #tenantOf: (namespace: string) => string;
  readonly #tenants = new Map<string, Tenant>();

  /** Throws `RangeError` for a limit that is not above zero. */
  constructor(options: BudgetOptions) {
    const { tenantBytes, totalBytes, tenantOf = (namespace: string) => namespace } = options;
    for (const [name, bytes] of Object.entries({ tenantBytes, totalBytes })) {
      if (bytes !== undefined && !(bytes > 0))
        throw new RangeError(`${name} must be a number of bytes above 0, or Infinity`);
    }
    // A tenant's budget that is larger than the shared total would never be honoured.
    const ownTotal =
      totalBytes ?? ((tenantBytes ?? 0) > processTotal.limit ? tenantBytes : undefined);
    this.#total = ownTotal === undefined ? processTotal : newTotal(ownTotal);
    this.tenantBytes = tenantBytes ?? Math.min(defaultTenantBytes, this.#total.limit / 2);
    this.#tenantOf = tenantOf;
  }

  /** Records an account's size. It evicts nothing, so it is safe in the middle of a change. */
  resize(account: Account, bytes: number): void {
    const before = account.tenant;
    const after = bytes > 0 ? this.#tenantIn(account.namespace) : undefined;
    if (before) before.bytes -= account.bytes;
    if (after) after.bytes += bytes;
    this.#total.bytes += bytes - account.bytes;
    account.bytes = bytes;
    if (before === after) return;
    account.tenant = after;
    after?.accounts.add(account);
    before?.accounts.delete(account);
    if (before?.accounts.size !== 0) return;
    this.#tenants.delete(before.name);
    this.#total.tenants.delete(before);
  }

  /**
   * Call it after `account` has grown. It evicts the largest accounts of whoever has too much, which
   * need not be the one that grew: a small namespace does not pay for a large one.
   */
  enforce({ tenant }: Account): void {
    if (tenant && tenant.bytes > this.tenantBytes) {
      // A namespace that has moved counts against its old tenant until it changes.
      for (const it of [...tenant.accounts]) this.resize(it, it.bytes);
      const excess = {
        tenant: tenant.name,
        limit: 'tenant',
        limitBytes: this.tenantBytes,
      } as const;
      while (tenant.bytes > this.tenantBytes) largest(tenant.accounts).evict(excess);
    }
    const total = this.#total;
    while (total.bytes > total.limit) {
      const { name, accounts } = largest(total.tenants);
      largest(accounts).evict({ tenant: name, limit: 'total', limitBytes: total.limit });
    }
  }

  /** How much more `namespace` can take. An equal share of the total is its tenant's, however full that is. */
  roomFor(namespace: string): number {
    const { limit, bytes, tenants } = this.#total;
    const used = this.#tenants.get(this.#tenantOf(namespace))?.bytes ?? 0;
    const share = limit / (tenants.size + 1);
    return Math.min(this.tenantBytes - used, Math.max(limit - bytes, share - used));
  }

  #tenantIn(namespace: string): Tenant {
    const name = this.#tenantOf(namespace);
    let tenant = this.#tenants.get(name);
    if (!tenant) {
      tenant = { name, bytes: 0, accounts: new Set() };
      this.#tenants.set(name, tenant);
      this.#total.tenants.add(tenant);
    }
    return tenant;
  }
}
