import type { Clock } from '#base';
import { addCause, packCause, type PackedCause } from '../causes.ts';
import type { AddRequest } from '../input.ts';
import { moreUrgent, policy, type Lane } from '../policy.ts';
import type { KeyReport } from '../report.ts';
import type { RunOutcome, TakenKey } from '../runner.ts';
import { stalledMs } from '../stall.ts';
import { backlogsReported } from '../status.ts';
import { mergeVersions, type Writes } from '../versions.ts';
import { KeyHistory } from './history.ts';
import { reportState, summarize, waitReason, type KeyState } from './key-state.ts';
import { Lanes } from './lanes.ts';
import { RunHistory } from './run-history.ts';

/** The state of every key of an in-memory queue. */
export class Keys {
  readonly #entries = new Map<string, KeyState>();
  readonly #lanes = new Lanes();
  readonly #history: KeyHistory;
  readonly #runHistory: RunHistory;
  readonly #servedTenants = new Set<string>();
  readonly #clock: Clock;
  readonly #onWanted: () => void;
  #forgotAt = -Infinity;
  #servedAt = -Infinity;
  #succeededAt: number | undefined;

  /** `onWanted` is called each time that a key comes to need a run. */
  constructor(clock: Clock, onWanted: () => void) {
    this.#history = new KeyHistory(clock);
    this.#runHistory = new RunHistory(clock);
    this.#clock = clock;
    this.#onWanted = onWanted;
  }

  get size(): number {
    return this.#entries.size;
  }

  add({ key, tenant, lane, delayMs, versions, event, cause }: AddRequest): void {
    if (event !== undefined && !this.#history.recordEvent(key, event)) return;
    const entry = this.#entries.get(key) ?? { tenant };
    this.#entries.set(key, entry);
    entry.versions = mergeVersions(entry.versions, versions);
    if (entry.tenant !== tenant && entry.wanted && !entry.run) {
      this.#lanes.remove(key, entry.tenant, entry.wanted.lane);
      this.#lanes.push(key, tenant, entry.wanted.lane);
    }
    entry.tenant = tenant;
    if (delayMs === undefined) this.#requestRun(key, entry, lane, cause);
    else this.#setTimer(key, entry, { lane, cause }, delayMs);
  }

  /** Takes note that keys can run from now on, after a time when they could not. */
  beginServing(): void {
    this.#servedAt = this.#clock.now();
  }

  inspect(key: string, replica: string): KeyReport {
    const entry = this.#entries.get(key);
    const past = { key, ...this.#runHistory.report(key) };
    if (!entry) return past;
    const { wanted, run, tenant } = entry;
    const ahead = wanted && !run ? this.#lanes.countAhead(key, tenant, wanted.lane) : 0;
    return { ...past, ...reportState(entry, { now: this.#clock.now(), ahead, replica }) };
  }

  /** Starts the next key's run, if one may start in a queue with this many `slots`. */
  take(slots: number): TakenKey | undefined {
    const key = this.#lanes.take(slots);
    const entry = key === undefined ? undefined : this.#entries.get(key);
    if (key === undefined || !entry?.wanted) return undefined;
    const { tenant, failing, wanted, versions, timer, causes, moreCauses } = entry;
    const now = this.#clock.now();
    timer?.cancel();
    const run = {
      tenant,
      lane: wanted.lane,
      versions,
      causes,
      queuedAt: wanted.since,
      startedAt: now,
    };
    this.#entries.set(key, { tenant, failing, run });
    const past = this.#history.recentRuns(key);
    return {
      key,
      tenant,
      failures: failing?.failures ?? 0,
      recovered: now - this.#forgotAt < policy.recoveringMs,
      versions: mergeVersions(versions, past.versions) ?? {},
      unversioned: past.unversioned,
      waitedMs: now - wanted.since,
      waitedFor: waitReason(wanted, now, this.#servedAt),
      startedAt: Date.now(),
      causes,
      moreCauses,
      previous: this.#runHistory.previous(key),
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
  finish(key: string, outcome: RunOutcome): void {
    const entry = this.#entries.get(key);
    if (!entry?.run) return;
    const { run } = entry;
    const { result, error, requeueAfterMs } = outcome;
    const now = this.#clock.now();
    if (run.versions) this.#history.recordRun(key, { versions: run.versions });
    this.#runHistory.recordRun(key, run.tenant, outcome);
    entry.run = undefined;
    if (error === undefined) {
      entry.failing = undefined;
    } else {
      const { queuedAt, startedAt } = run;
      const first = entry.failing ?? { failures: 0, since: now, queuedAt, startedAt };
      const timedOut = result === 'timed-out';
      entry.failing = { ...first, failures: first.failures + 1, error, timedOut };
      entry.versions = mergeVersions(entry.versions, run.versions);
    }
    if (result === 'succeeded') {
      this.#succeededAt = now;
      if (this.#servedTenants.size < 2) this.#servedTenants.add(run.tenant);
    }
    if (entry.wanted) this.#lanes.push(key, entry.tenant, entry.wanted.lane);
    if (!run.released) this.#lanes.release(run.tenant);
    if (requeueAfterMs !== undefined) {
      this.#setTimer(key, entry, { lane: entry.failing ? run.lane : 'normal' }, requeueAfterMs);
    }
    if (!entry.wanted && !entry.timer) this.#entries.delete(key);
  }

  status() {
    const now = this.#clock.now();
    const { unfinished, ...figures } = summarize(this.#entries.values(), now);
    const sinceSuccessMs = this.#succeededAt === undefined ? undefined : now - this.#succeededAt;
    const terminalKeys = this.#runHistory.terminalKeys();
    for (const { key, tenant, at } of terminalKeys) {
      const entry = this.#entries.get(key);
      if (!entry?.failing && !entry?.run) unfinished.push({ tenant, startedMs: now - at });
    }
    const stalled = stalledMs({
      sinceSuccessMs,
      oldestWaitingMs: figures.oldestWaitingMs,
      unfinished,
      unfinishedCount: unfinished.length,
      knownKeys: this.#runHistory.mostKeys,
      servedTenants: [...this.#servedTenants],
    });
    const terminal = terminalKeys.length;
    const backlogs = [...this.#lanes.backlogs()]
      .map(([tenant, depth]) => ({ tenant, depth }))
      .sort((a, b) => b.depth - a.depth)
      .slice(0, backlogsReported);
    return { ...figures, terminal, sinceSuccessMs, stalledMs: stalled, backlogs };
  }

  /** Stops every timer. */
  close(): void {
    this.#history.clear();
    for (const { timer } of this.#entries.values()) timer?.cancel();
  }

  #requestRun(key: string, entry: KeyState, lane: Lane, cause: PackedCause): void {
    const { wanted, tenant, run } = entry;
    addCause(entry, cause);
    if (wanted && moreUrgent(wanted.lane, lane) === wanted.lane) return;
    const inLine = this.#lanes.hasWaiting(tenant) ? 'tenant-backlog' : undefined;
    const behind = run ? 'previous-run' : inLine;
    entry.wanted = wanted ? { ...wanted, lane } : { lane, since: this.#clock.now(), behind };
    if (wanted && !run) this.#lanes.remove(key, tenant, wanted.lane);
    if (!run) this.#lanes.push(key, tenant, lane);
    if (!wanted) this.#onWanted();
  }

  #setTimer(
    key: string,
    entry: KeyState,
    asked: { lane: Lane; cause?: PackedCause },
    ms: number,
  ): void {
    const now = this.#clock.now();
    const due = Math.min(now + ms, entry.timer?.due ?? Infinity);
    const lane = moreUrgent(entry.timer?.lane, asked.lane);
    const cause = due === entry.timer?.due ? entry.timer.cause : asked.cause;
    entry.timer?.cancel();
    const cancel = this.#clock.after(Math.ceil(due - now), () => {
      entry.timer = undefined;
      const own = packCause({ type: entry.failing ? 'retry' : 'timer' });
      this.#requestRun(key, entry, lane, cause ?? own);
    });
    entry.timer = { lane, due, cause, cancel };
  }
}
