import type { Clock } from '#base';
import { LRUCache } from 'lru-cache';

/** Beyond this many, the tenant that has been idle longest gets a full bucket again. */
const maxTenants = 10_000;

/**
 * A token bucket for each tenant, with room for one second's worth. The queue divides its slots
 * fairly among tenants; this limits what a tenant's work may cost inside those slots.
 */
export class TenantRateLimiter {
  readonly #perMs: number;
  readonly #clock: Clock;
  /** When each tenant's bucket will be full again. */
  readonly #refilledAt = new LRUCache<string, number>({ max: maxTenants });

  constructor(perSecond: number, clock: Clock) {
    this.#perMs = perSecond / 1_000;
    this.#clock = clock;
  }

  /** Whether the tenant has any tokens left. */
  allows(tenant: string): boolean {
    return (this.#refilledAt.get(tenant) ?? -Infinity) - this.#clock.now() < 1_000;
  }

  /** Takes tokens even if there are too few. The tenant then waits longer for the next. */
  consume(tenant: string, amount: number): void {
    const now = this.#clock.now();
    const refilledAt = Math.max(this.#refilledAt.get(tenant) ?? now, now);
    this.#refilledAt.set(tenant, refilledAt + amount / this.#perMs);
  }

  /** Takes one token if there are any, and returns whether it did. */
  tryConsume(tenant: string): boolean {
    const allowed = this.allows(tenant);
    if (allowed) this.consume(tenant, 1);
    return allowed;
  }
}
