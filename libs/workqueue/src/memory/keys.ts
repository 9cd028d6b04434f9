import type { Clock } from '#base';
import type { Versions } from '../contract.ts';
import type { AddRequest } from '../input.ts';
import { moreUrgent, policy, type Lane } from '../policy.ts';
import type { RunOutcome, TakenKey } from '../runner.ts';
import { backlogsReported } from '../status.ts';
import { mergeVersions, type Writes } from '../versions.ts';
import { KeyHistory } from './history.ts';
import { Lanes } from './lanes.ts';

/** A key that is waiting, running or delayed. */
interface KeyState {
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
  readonly #entries = new Map<string, KeyState>();
  readonly #lanes = new Lanes();
  readonly #history: KeyHistory;
  readonly #clock: Clock;
  readonly #onWanted: () => void;
  #forgotAt = -Infinity;

  /** `onWanted` is called each time that a key comes to need a run. */
  constructor(clock: Clock, onWanted: () => void) {
    this.#history = new KeyHistory(clock);
    this.#clock = clock;
    this.#onWanted = onWanted;
  }

  get size(): number {
    return this.#entries.size;
  }

  add({ key, tenant, lane, delayMs, versions, event }: AddRequest): void {
    if (event !== undefined && !this.#history.recordEvent(key, event)) return;
    const entry = this.#entries.get(key) ?? { tenant, failures: 0 };
    this.#entries.set(key, entry);
    entry.versions = mergeVersions(entry.versions, versions);
    if (entry.tenant !== tenant && entry.wanted && !entry.run) {
      this.#lanes.remove(key, entry.tenant, entry.wanted.lane);
      this.#lanes.push(key, tenant, entry.wanted.lane);
    }
    entry.tenant = tenant;
    if (delayMs === undefined) this.#requestRun(key, entry, lane);
    else this.#setTimer(key, entry, lane, delayMs);
  }

  /** Starts the next key's run, if one may start in a queue with this many `slots`. */
  take(slots: number): TakenKey | undefined {
    const key = this.#lanes.take(slots);
    const entry = key === undefined ? undefined : this.#entries.get(key);
    if (key === undefined || !entry?.wanted) return undefined;
    const { tenant, failures, failingSince, wanted, versions, timer } = entry;
    timer?.cancel();
    const run = { tenant, lane: wanted.lane, versions };
    this.#entries.set(key, { tenant, failures, failingSince, run });
    const past = this.#history.recentRuns(key);
    return {
      key,
      tenant,
      failures,
      recovered: this.#clock.now() - this.#forgotAt < policy.recoveringMs,
      versions: mergeVersions(versions, past.versions) ?? {},
      unversioned: past.unversioned,
      waitedMs: this.#clock.now() - wanted.since,
    };
  }

  /** Passes a run's writes on to the key's next runs. */
  recordWrites(key: string, writes: Writes): void {
    this.#history.recordRun(key, writes);
  }

  forgetVersions(): void {
    this.#forgotAt = this.#clock.now();
    this.#history.clear();
    for (const entry of this.#entries.values()) {
      entry.versions = undefined;
      if (entry.run) entry.run.versions = undefined;
    }
  }

  /** Stops counting a run against its tenant, once its worker's slots have stopped counting. */
  release(key: string): void {
    const run = this.#entries.get(key)?.run;
    if (!run || run.released) return;
    run.released = true;
    this.#lanes.release(run.tenant);
  }

  /** Ends a key's run, and queues or schedules its next one, if any. */
  finish(key: string, { error, requeueAfterMs }: RunOutcome): void {
    const entry = this.#entries.get(key);
    if (!entry?.run) return;
    const { run } = entry;
    const failed = error !== undefined;
    if (run.versions) this.#history.recordRun(key, { versions: run.versions });
    entry.run = undefined;
    entry.failures = failed ? entry.failures + 1 : 0;
    entry.failingSince = failed ? (entry.failingSince ?? this.#clock.now()) : undefined;
    if (failed) entry.versions = mergeVersions(entry.versions, run.versions);
    if (entry.wanted) this.#lanes.push(key, entry.tenant, entry.wanted.lane);
    if (!run.released) this.#lanes.release(run.tenant);
    if (requeueAfterMs !== undefined) {
      this.#setTimer(key, entry, failed ? run.lane : 'normal', requeueAfterMs);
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

  /** Stops every timer. */
  close(): void {
    this.#history.clear();
    for (const { timer } of this.#entries.values()) timer?.cancel();
  }

  #requestRun(key: string, entry: KeyState, lane: Lane): void {
    const { wanted, tenant, run } = entry;
    if (wanted && moreUrgent(wanted.lane, lane) === wanted.lane) return;
    entry.wanted = { lane, since: wanted?.since ?? this.#clock.now() };
    if (wanted && !run) this.#lanes.remove(key, tenant, wanted.lane);
    if (!run) this.#lanes.push(key, tenant, lane);
    if (!wanted) this.#onWanted();
  }

  #setTimer(key: string, entry: KeyState, asked: Lane, ms: number): void {
    const now = this.#clock.now();
    const due = Math.min(now + ms, entry.timer?.due ?? Infinity);
    const lane = moreUrgent(entry.timer?.lane, asked);
    entry.timer?.cancel();
    const cancel = this.#clock.after(Math.ceil(due - now), () => {
      entry.timer = undefined;
      this.#requestRun(key, entry, lane);
    });
    entry.timer = { lane, due, cancel };
  }
}
