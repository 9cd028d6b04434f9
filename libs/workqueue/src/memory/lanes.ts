import { mayStart, policy, type Lane } from '../policy.ts';

/** One tenant's keys in one lane, oldest first. */
interface Line {
  keys: Set<string>;
  /** Kept between takes: a new iterator would step over every slot emptied so far. */
  head: Iterator<string, undefined>;
  /** In the low lane: how many of the tenant's normal keys have started since one of these. */
  passedOver: number;
}

/** The waiting keys of a queue, and the choice of the next to start. */
export class Lanes {
  /** In each lane, the tenant whose turn was longest ago is first. */
  readonly #lanes = { normal: new Map<string, Line>(), low: new Map<string, Line>() };
  readonly #held = new Map<string, number>();
  #running = 0;
  #startsSinceLow = 0;

  push(key: string, tenant: string, lane: Lane): void {
    const line = this.#lanes[lane].get(tenant);
    if (line) {
      line.keys.add(key);
    } else {
      const keys = new Set([key]);
      this.#lanes[lane].set(tenant, { keys, head: keys.values(), passedOver: 0 });
    }
  }

  remove(key: string, tenant: string, lane: Lane): void {
    const line = this.#lanes[lane].get(tenant);
    line?.keys.delete(key);
    if (line?.keys.size === 0) this.#lanes[lane].delete(tenant);
  }

  /** Removes the next key and charges its tenant a slot, if any tenant may have one of `slots`. */
  take(slots: number): string | undefined {
    const lowIsDue = this.#startsSinceLow >= policy.lowEvery - 1;
    for (const lane of lowIsDue ? (['low', 'normal'] as const) : (['normal', 'low'] as const)) {
      const next = this.#leastServed(lane);
      if (!next || !mayStart(next.held, this.#running, slots)) continue;
      const from = this.#laneFor(next.tenant, lane);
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

  /** How many keys each tenant has waiting. */
  backlogs(): Map<string, number> {
    const backlogs = new Map<string, number>();
    for (const [tenant, { keys }] of [...this.#lanes.normal, ...this.#lanes.low]) {
      backlogs.set(tenant, (backlogs.get(tenant) ?? 0) + keys.size);
    }
    return backlogs;
  }

  /** Where a tenant's key comes from, when it has won a start in `lane`. */
  #laneFor(tenant: string, lane: Lane): Lane {
    const low = this.#lanes.low.get(tenant);
    if (!low || (lane === 'normal' && ++low.passedOver < policy.lowEvery)) return lane;
    low.passedOver = 0;
    return 'low';
  }

  /** Passes over only tenants that hold a slot, so it takes no more steps than there are slots. */
  #leastServed(lane: Lane) {
    let best: { tenant: string; held: number } | undefined;
    for (const tenant of this.#lanes[lane].keys()) {
      const held = this.#held.get(tenant) ?? 0;
      if (!best || held < best.held) best = { tenant, held };
      if (held === 0) break;
    }
    return best;
  }

  #charge(tenant: string, slots: number): void {
    const held = (this.#held.get(tenant) ?? 0) + slots;
    this.#running += slots;
    if (held > 0) this.#held.set(tenant, held);
    else this.#held.delete(tenant);
    for (const lane of Object.values(this.#lanes)) {
      const line = lane.get(tenant);
      if (line && lane.delete(tenant)) lane.set(tenant, line);
    }
  }
}
