import { mayStart, policy, type Lane } from '../policy.ts';

/** One tenant's keys in one lane, oldest first. */
interface TenantKeys {
  keys: Set<string>;
  /** Kept between takes: a new iterator would step over every deleted key again. */
  head: Iterator<string, undefined>;
  /** In the low lane: how many of the tenant's normal keys have started since one of these. */
  passedOver: number;
}

/** The waiting keys of a queue, and the choice of the next to start. */
export class Lanes {
  /** In each lane, the tenant that was served longest ago is first. */
  readonly #lanes = { normal: new Map<string, TenantKeys>(), low: new Map<string, TenantKeys>() };
  readonly #slotsUsed = new Map<string, number>();
  #running = 0;
  #startsSinceLow = 0;

  push(key: string, tenant: string, lane: Lane): void {
    const own = this.#lanes[lane].get(tenant);
    if (own) {
      own.keys.add(key);
    } else {
      const keys = new Set([key]);
      this.#lanes[lane].set(tenant, { keys, head: keys.values(), passedOver: 0 });
    }
  }

  remove(key: string, tenant: string, lane: Lane): void {
    const own = this.#lanes[lane].get(tenant);
    own?.keys.delete(key);
    if (own?.keys.size === 0) this.#lanes[lane].delete(tenant);
  }

  /** Removes the next key and charges its tenant a slot, if any tenant may have one of `slots`. */
  take(slots: number): string | undefined {
    const lowIsDue = this.#startsSinceLow >= policy.lowEvery - 1;
    for (const lane of lowIsDue ? (['low', 'normal'] as const) : (['normal', 'low'] as const)) {
      const next = this.#leastServed(lane);
      if (!next || !mayStart(next.used, this.#running, slots)) continue;
      const from = this.#chooseLane(next.tenant, lane);
      const key = this.#lanes[from].get(next.tenant)?.head.next().value;
      if (key === undefined) continue;
      this.remove(key, next.tenant, from);
      this.#charge(next.tenant, 1);
      const passedOver = lane === 'normal' && this.#lanes.low.size > 0;
      this.#startsSinceLow = passedOver ? this.#startsSinceLow + 1 : 0;
      return key;
    }
    return undefined;
  }

  release(tenant: string): void {
    this.#charge(tenant, -1);
  }

  /** How many of a tenant's keys go before this one. */
  countAhead(key: string, tenant: string, lane: Lane): number {
    let ahead = lane === 'low' ? (this.#lanes.normal.get(tenant)?.keys.size ?? 0) : 0;
    for (const other of this.#lanes[lane].get(tenant)?.keys ?? []) {
      if (other === key) break;
      ahead++;
    }
    return ahead;
  }

  hasWaiting(tenant: string): boolean {
    return this.#lanes.normal.has(tenant) || this.#lanes.low.has(tenant);
  }

  /** How many keys each tenant has waiting. */
  backlogs(): Map<string, number> {
    const backlogs = new Map<string, number>();
    for (const [tenant, { keys }] of [...this.#lanes.normal, ...this.#lanes.low]) {
      backlogs.set(tenant, (backlogs.get(tenant) ?? 0) + keys.size);
    }
    return backlogs;
  }

  /** The lane from which a tenant's key is taken. Its low keys get a share of its normal starts. */
  #chooseLane(tenant: string, lane: Lane): Lane {
    const low = this.#lanes.low.get(tenant);
    if (!low || (lane === 'normal' && ++low.passedOver < policy.lowEvery)) return lane;
    low.passedOver = 0;
    return 'low';
  }

  /** Passes over only tenants that use a slot, so it takes no more steps than there are slots. */
  #leastServed(lane: Lane) {
    let best: { tenant: string; used: number } | undefined;
    for (const tenant of this.#lanes[lane].keys()) {
      const used = this.#slotsUsed.get(tenant) ?? 0;
      if (!best || used < best.used) best = { tenant, used };
      if (used === 0) break;
    }
    return best;
  }

  #charge(tenant: string, slots: number): void {
    const used = (this.#slotsUsed.get(tenant) ?? 0) + slots;
    this.#running += slots;
    if (used > 0) this.#slotsUsed.set(tenant, used);
    else this.#slotsUsed.delete(tenant);
    for (const lane of Object.values(this.#lanes)) {
      const own = lane.get(tenant);
      if (own && lane.delete(tenant)) lane.set(tenant, own);
    }
  }
}
