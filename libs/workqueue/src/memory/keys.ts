import type { Clock } from '#base';
import type { Versions } from '../contract.ts';
import { Expiring } from '../expiring.ts';
import type { Add } from '../input.ts';
import { policy, urgent, type Lane } from '../policy.ts';
import type { Outcome, Turn } from '../runner.ts';
import { backlogsReported } from '../status.ts';
import { greaterVersion, mergeVersions, type Writes } from '../versions.ts';
import { Lanes } from './lanes.ts';

/** A key that is waiting, running or delayed. */
interface Entry {
  tenant: string;
  failures: number;
  failingSince?: number;
  /** Set while a run is wanted. During a run, the key enters its lane only at the end. */
  wanted?: { lane: Lane; since: number };
  run?: { tenant: string; lane: Lane; versions?: Versions; released?: boolean };
  timer?: { lane: Lane; due: number; cancel(): void };
  versions?: Versions;
}

/** The state of every key of an in-memory queue. */
export class Keys {
  readonly #entries = new Map<string, Entry>();
  readonly #lanes = new Lanes();
  readonly #events: Expiring<string[]>;
  /** What each key's recent runs saw or wrote, by stream. */
  readonly #past: Expiring<Expiring<string>>;
  readonly #unversioned: Expiring<Expiring<true>>;
  readonly #clock: Clock;
  readonly #onWanted: () => void;

  /** `onWanted` is called each time that a key comes to need a run. */
  constructor(clock: Clock, onWanted: () => void) {
    this.#events = new Expiring(policy.eventsKeptMs, clock);
    this.#past = new Expiring(policy.versionsKeptMs, clock);
    this.#unversioned = new Expiring(policy.unversionedKeptMs, clock);
    this.#clock = clock;
    this.#onWanted = onWanted;
  }

  get size(): number {
    return this.#entries.size;
  }

  add({ key, tenant, lane, delayMs, versions, event }: Add): void {
    if (event !== undefined) {
      const known = this.#events.get(key) ?? [];
      if (known.includes(event)) return;
      this.#events.set(key, [event, ...known].slice(0, policy.eventsKept));
    }
    const entry = this.#entries.get(key) ?? { tenant, failures: 0 };
    this.#entries.set(key, entry);
    entry.versions = mergeVersions(entry.versions, versions);
    if (entry.tenant !== tenant && entry.wanted && !entry.run) {
      this.#lanes.remove(key, entry.tenant, entry.wanted.lane);
      this.#lanes.push(key, tenant, entry.wanted.lane);
    }
    entry.tenant = tenant;
    if (delayMs === undefined) this.#want(key, entry, lane);
    else this.#schedule(key, entry, lane, delayMs);
  }

  /** Starts the next key's run, if one may start in a queue with this many `slots`. */
  take(slots: number): Turn | undefined {
    const key = this.#lanes.take(slots);
    const entry = key === undefined ? undefined : this.#entries.get(key);
    if (key === undefined || !entry?.wanted) return undefined;
    const { tenant, failures, failingSince, wanted, versions, timer } = entry;
    timer?.cancel();
    const run = { tenant, lane: wanted.lane, versions };
    this.#entries.set(key, { tenant, failures, failingSince, run });
    return {
      key,
      tenant,
      failures,
      recovered: false,
      versions:
        mergeVersions(versions, Object.fromEntries(this.#past.get(key)?.entries() ?? [])) ?? {},
      unversioned: Array.from(this.#unversioned.get(key)?.entries() ?? [], ([stream]) => stream),
      waitedMs: this.#clock.now() - wanted.since,
    };
  }

  /** Makes `versions` the least that the key's runs will see, for a while. */
  remember(key: string, { versions, unversioned = [] }: Writes): void {
    for (const stream of unversioned) {
      const streams =
        this.#unversioned.get(key) ?? new Expiring<true>(policy.unversionedKeptMs, this.#clock);
      this.#unversioned.set(key, streams);
      streams.set(stream, true);
    }
    if (!versions) return;
    const past = this.#past.get(key) ?? new Expiring<string>(policy.versionsKeptMs, this.#clock);
    this.#past.set(key, past);
    for (const [stream, version] of Object.entries(versions)) {
      past.set(stream, greaterVersion(version, past.get(stream)));
    }
  }

  /** Stops counting a run against its tenant, once its worker's slots have stopped counting. */
  release(key: string): void {
    const run = this.#entries.get(key)?.run;
    if (!run || run.released) return;
    run.released = true;
    this.#lanes.release(run.tenant);
  }

  finish(key: string, { error, againInMs }: Outcome): void {
    const entry = this.#entries.get(key);
    if (!entry?.run) return;
    const { run } = entry;
    const failed = error !== undefined;
    if (run.versions) this.remember(key, { versions: run.versions });
    entry.run = undefined;
    entry.failures = failed ? entry.failures + 1 : 0;
    entry.failingSince = failed ? (entry.failingSince ?? this.#clock.now()) : undefined;
    if (failed) entry.versions = mergeVersions(entry.versions, run.versions);
    if (entry.wanted) this.#lanes.push(key, entry.tenant, entry.wanted.lane);
    if (!run.released) this.#lanes.release(run.tenant);
    if (againInMs !== undefined) {
      this.#schedule(key, entry, failed ? run.lane : 'normal', againInMs);
    }
    if (!entry.wanted && !entry.timer) this.#entries.delete(key);
  }

  status() {
    const now = this.#clock.now();
    const counts = { depth: 0, running: 0, delayed: 0, failing: 0 };
    const ages = { oldestWaitingMs: 0, oldestFailingMs: 0 };
    for (const { wanted, run, timer, failures, failingSince = now } of this.#entries.values()) {
      if (run) counts.running++;
      if (timer) counts.delayed++;
      if (failures > 0) counts.failing++;
      ages.oldestFailingMs = Math.max(ages.oldestFailingMs, now - failingSince);
      if (!wanted || run) continue;
      counts.depth++;
      ages.oldestWaitingMs = Math.max(ages.oldestWaitingMs, now - wanted.since);
    }
    const backlogs = [...this.#lanes.backlogs()]
      .map(([tenant, depth]) => ({ tenant, depth }))
      .sort((a, b) => b.depth - a.depth)
      .slice(0, backlogsReported);
    return { ...counts, ...ages, backlogs };
  }

  cancelTimers(): void {
    for (const { timer } of this.#entries.values()) timer?.cancel();
  }

  #want(key: string, entry: Entry, lane: Lane): void {
    const { wanted, tenant, run } = entry;
    if (wanted && urgent(wanted.lane, lane) === wanted.lane) return;
    entry.wanted = { lane, since: wanted?.since ?? this.#clock.now() };
    if (wanted && !run) this.#lanes.remove(key, tenant, wanted.lane);
    if (!run) this.#lanes.push(key, tenant, lane);
    if (!wanted) this.#onWanted();
  }

  #schedule(key: string, entry: Entry, asked: Lane, ms: number): void {
    const now = this.#clock.now();
    const due = Math.min(now + ms, entry.timer?.due ?? Infinity);
    const lane = urgent(entry.timer?.lane, asked);
    entry.timer?.cancel();
    const cancel = this.#clock.after(Math.ceil(due - now), () => {
      entry.timer = undefined;
      this.#want(key, entry, lane);
    });
    entry.timer = { lane, due, cancel };
  }
}
