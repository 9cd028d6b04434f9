import type { Clock } from '#base';

/** What each tenant may use of something in a second. The queue shares out slots, but not work. */
export class Budget {
  readonly #perMs: number;
  readonly #clock: Clock;
  /** When each tenant's spending will have been paid off. */
  readonly #paidAt = new Map<string, number>();

  constructor(perSecond: number, clock: Clock) {
    this.#perMs = perSecond / 1_000;
    this.#clock = clock;
  }

  /** Whether the tenant owes less than a second's worth. */
  allows(tenant: string): boolean {
    return (this.#paidAt.get(tenant) ?? -Infinity) - this.#clock.now() < 1_000;
  }

  spend(tenant: string, amount: number): void {
    const now = this.#clock.now();
    const owedUntil = Math.max(this.#paidAt.get(tenant) ?? now, now);
    this.#paidAt.delete(tenant);
    for (const [other, at] of this.#paidAt) {
      if (at > now) break;
      this.#paidAt.delete(other);
    }
    this.#paidAt.set(tenant, owedUntil + amount / this.#perMs);
  }

  /** Spends one, if that is allowed. */
  take(tenant: string): boolean {
    const allowed = this.allows(tenant);
    if (allowed) this.spend(tenant, 1);
    return allowed;
  }
}
