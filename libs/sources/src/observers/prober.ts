import { addAbortListener } from 'node:events';
import type { Informer } from 'coppice/cache';
import { messageOf, parseKey, type KubeObject } from 'coppice/kube';
import type { Counter, Histogram, Telemetry } from 'coppice/telemetry';
import type { Run, RunResult, Versions } from 'coppice/workqueue';
import { asJson, type Assignment, type Ledger } from './ledger.ts';
import { count, type Outcome } from './observation.ts';
import type { ObserversOptions } from './options.ts';
import { nextTurn } from './schedule.ts';

/** Marks an add after which the worker's copy of the assignment may be out of date. */
export const reassigned: Versions = { assignment: '1' };

/** The first wait before a probe that could not be made is offered again. It grows to the interval. */
const retryMs = 100;

/** Replicas' scopes differ for a moment. A key outside ours for this long is nobody's. */
const strandedMs = 60_000;

/** Every replica keeps a copy of each state, and is sent each change to it. */
const maxStateLength = 65_536;
const maxFailureLength = 1_024;

const cancelled = new Error('the observer was replaced or stopped');

interface Parts<T extends KubeObject, Probe, State> {
  options: ObserversOptions<T, Probe, State>;
  ledger: Ledger<Probe, State>;
  objects: Informer<T>;
  telemetry: Telemetry;
}

/** The queue's handler: a key's turn is one probe, after which it asks for its next turn. */
export class Prober<T extends KubeObject, Probe, State> {
  readonly #parts: Parts<T, Probe, State>;
  readonly #inFlight = new Map<string, AbortController>();
  readonly #strandedSince = new Map<string, number>();
  readonly #probes: Counter<'name' | 'result'>;
  readonly #durations: Histogram<'name'>;

  constructor(parts: Parts<T, Probe, State>) {
    this.#parts = parts;
    this.#probes = parts.telemetry.metrics.counter({
      name: 'coppice_observer_probes_total',
      help: 'Probes made by this replica, by result: success, failure or inconclusive.',
      labels: ['name', 'result'],
    });
    this.#durations = parts.telemetry.metrics.histogram({
      name: 'coppice_observer_probe_duration_seconds',
      help: 'How long probes took.',
      labels: ['name'],
      buckets: [0.005, 0.025, 0.1, 0.5, 1, 2.5, 5, 10, 30],
    });
  }

  readonly handle = async (run: Run): Promise<RunResult | undefined> => {
    const { ledger } = this.#parts;
    const { key } = run;
    if (this.#isBehind(run)) await ledger.sync(run.signal);
    const assignment = ledger.assignment(key);
    if (!assignment) return undefined;

    const startedAt = Date.now();
    const abort = new AbortController();
    this.#inFlight.set(key, abort);
    try {
      using _lost = addAbortListener(run.signal, () => abort.abort(cancelled));
      const isWanted = await this.#isWanted(key, assignment, run.signal);
      const outcome = isWanted ? await this.#probe(key, assignment, abort) : undefined;
      if (!outcome) return this.#putOff(run);
      if (putOffSince(run)) run.wrote({ resumed: run.versions['putOff'] ?? '' });
      await this.#record(run, assignment, outcome);
    } finally {
      this.#inFlight.delete(key);
    }
    const turn = nextTurn(assignment.uid, assignment.settings.intervalMs, startedAt);
    return { requeueAfterMs: Math.max(turn - Date.now(), 0) };
  };

  cancel(key: string): void {
    this.#inFlight.get(key)?.abort(cancelled);
    this.#strandedSince.delete(key);
  }

  cancelAll(): void {
    for (const key of this.#inFlight.keys()) this.cancel(key);
  }

  /** Whether this replica's copy may lack what another wrote about the key. */
  #isBehind({ key, versions }: Run): boolean {
    const { ledger } = this.#parts;
    if (!ledger.isLoaded || !ledger.assignment(key) || 'assignment' in versions) return true;
    return ledger.revision(key) < Number(versions['state'] ?? 0);
  }

  /**
   * The wait doubles while no replica can make the probe. When that began, and when it ended, travel
   * with the key, so that one replica's trouble does not use up the turns that another could take.
   */
  #putOff(run: Run): RunResult | undefined {
    const settings = this.#parts.ledger.assignment(run.key)?.settings;
    if (!settings) return undefined;
    const now = Date.now();
    const since = putOffSince(run) ?? now;
    run.wrote({ putOff: String(since) });
    return { requeueAfterMs: Math.min(retryMs + Math.max(now - since, 0), settings.intervalMs) };
  }

  /** Also removes an observer whose object went while no replica was watching. */
  async #isWanted(key: string, { uid, version }: Assignment<Probe>, signal: AbortSignal) {
    const { ledger, objects, telemetry } = this.#parts;
    const name = parseKey(key);
    const state = objects.state(name.namespace);
    if (state === undefined) {
      const since = this.#strandedSince.get(key) ?? telemetry.clock.now();
      this.#strandedSince.set(key, since);
      if (telemetry.clock.now() - since >= strandedMs) ledger.remove(key, uid);
      return false;
    }
    this.#strandedSince.delete(key);
    if (state !== 'synced' || objects.get(name)?.metadata.uid === uid) return true;
    if ((await objects.getFresh(name, { version, signal }))?.metadata.uid === uid) return true;
    ledger.remove(key, uid);
    return false;
  }

  async #probe(
    key: string,
    { probe, settings: { timeoutMs } }: Assignment<Probe>,
    abort: AbortController,
  ): Promise<Outcome<State> | undefined> {
    const { options, telemetry } = this.#parts;
    const { signal } = abort;
    const startedAt = telemetry.clock.now();
    const cancelTimeout = telemetry.clock.after(timeoutMs, () =>
      abort.abort(new Error(`no answer within ${timeoutMs} ms`)),
    );
    let outcome: Outcome<State> | undefined;
    try {
      signal.throwIfAborted();
      // A probe that ignores its signal must not keep its slot.
      const answer = Promise.withResolvers<State | undefined>();
      using _abandon = addAbortListener(signal, () => answer.reject(signal.reason));
      options
        .run(probe, { key: parseKey(key), timeoutMs, signal })
        .then(answer.resolve, answer.reject);
      const value = await answer.promise;
      outcome = value === undefined ? undefined : { value: checked(value) };
    } catch (error) {
      if (signal.reason === cancelled) return undefined;
      const failure = messageOf(signal.aborted ? signal.reason : error);
      outcome = { failure: failure.slice(0, maxFailureLength) };
    } finally {
      cancelTimeout();
    }
    const result = outcome ? ('value' in outcome ? 'success' : 'failure') : 'inconclusive';
    this.#probes.inc({ name: options.name, result });
    this.#durations.observe({ name: options.name }, (telemetry.clock.now() - startedAt) / 1000);
    return outcome;
  }

  /** A steady target costs no write, and no read beyond the local copy. */
  async #record(run: Run, { uid, settings }: Assignment<Probe>, outcome: Outcome<State>) {
    const { ledger } = this.#parts;
    const known = ledger.tally(run.key, uid);
    if (count(known, outcome, settings) === known) return;
    await ledger.sync(run.signal);
    if (this.#inFlight.get(run.key)?.signal.reason === cancelled) return;
    if (ledger.assignment(run.key)?.uid !== uid) return;
    run.assertHeld();
    ledger.record(run.key, uid, count(ledger.tally(run.key, uid), outcome, settings));
    run.wrote({ state: String(ledger.revision(run.key)) });
    await ledger.sync(run.signal);
  }
}

function putOffSince({ versions: { putOff = '0', resumed = '0' } }: Run): number | undefined {
  return Number(putOff) > Number(resumed) ? Number(putOff) : undefined;
}

function checked<State>(value: State): State {
  const { length } = JSON.stringify(value);
  if (length <= maxStateLength) return asJson(value);
  throw new Error(`the state is ${length} characters of JSON; the limit is ${maxStateLength}`);
}
